#include "peer/client/extra_state.hpp"

#include <gossip/gossip.hpp>

#include "peer/local/segment.hpp"
#include "proto/codec.hpp"

namespace gossip::client {

Descriptor ExtraState::save() const {
  const gossip_options& options = settings_.options;
  Descriptor file = Segment::create_file();
  if (!registered() || options.save_state(options.context, file.get()) == 0) return file;
  settings_.warn("hands over its model without its extra state: save_state has failed");
  return Segment::create_file();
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

void ExtraState::load(const Descriptor& file) const {
  if (!registered()) return;
  const gossip_options& options = settings_.options;
  if (char first = 0; pread(file.get(), &first, 1, 0) != 1) {
    settings_.warn("has got the group's model, but no extra state");
  } else if (options.load_state(options.context, file.get()) != 0) {
    throw Error(GOSSIP_MISMATCH, "load_state has refused the extra state of another peer");
  }
}

}  // namespace gossip::client
