#include "peer/client/extra_state.hpp"

#include <gossip/gossip.hpp>

#include "peer/local/segment.hpp"
#include "proto/codec.hpp"

namespace gossip::client {

// Another peer's wish to join must never end our own training.
std::pair<Descriptor, std::size_t> ExtraState::save() const try {
  const gossip_options& options = settings_.options;
  Descriptor file = Segment::create_file();
  if (options.save_state(options.context, file.get()) != 0) {
    throw std::runtime_error("save_state has failed");
  }
  const std::size_t bytes = Segment::seal(file);
  return {std::move(file), bytes};
} catch (const std::runtime_error& error) {
  settings_.warn(std::string("hands over its model without its extra state: ") + error.what());
  return {};
}

void ExtraState::expect(std::size_t bytes) {
  incoming_ = bytes > 0 ? Segment::create_file() : Descriptor();
  bytes_ = bytes;
}

void ExtraState::append(const std::byte* shard, std::uint32_t index) {
  if (index >= parcel_shards(bytes_).count) throw MalformedMessage("more state than was announced");
  const Shard place = parcel_shard(bytes_, index);
  const ssize_t written =
      pwrite(incoming_.get(), shard, place.bytes, static_cast<off_t>(place.offset));
  checked(std::cmp_equal(written, place.bytes) ? 0 : -1, "keep a neighbour's extra state");
}

void ExtraState::load() {
  const gossip_options& options = settings_.options;
  const Descriptor file = std::move(incoming_);
  if (!file && registered()) settings_.warn("has got the group's model, but no extra state");
  if (file && registered() && options.load_state(options.context, file.get()) != 0) {
    throw Error(GOSSIP_MISMATCH, "load_state has refused the extra state of another peer");
  }
}

}  // namespace gossip::client
