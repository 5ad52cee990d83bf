#include "peer/local/segment.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <stdexcept>

namespace gossip {

Descriptor Segment::create_file() {
  return Descriptor(
      checked(memfd_create("gossip", MFD_CLOEXEC | MFD_ALLOW_SEALING), "make shared memory"));
}

std::size_t Segment::seal(const Descriptor& file) {
  checked(fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW), "seal shared memory");
  return static_cast<std::size_t>(lseek(file.get(), 0, SEEK_END));
}

Descriptor Segment::create(std::size_t bytes, std::size_t resident_bytes) {
  const std::string action = fmt::format("make {} bytes of shared memory", bytes);
  Descriptor file = create_file();
  checked(ftruncate(file.get(), static_cast<off_t>(bytes)), action);
  seal(file);
  // A lack of memory is then an error here, and not a SIGBUS at the first write.
  int result = 0;
  do {
    result = fallocate(file.get(), 0, 0, static_cast<off_t>(resident_bytes));
  } while (result < 0 && errno == EINTR);
  checked(result, action);
  return file;
}

Segment::Segment(Descriptor file, std::size_t bytes) : file_(std::move(file)) {
  struct stat status{};
  checked(fstat(file_.get(), &status), "inspect shared memory");
  const int seals = checked(fcntl(file_.get(), F_GET_SEALS), "inspect shared memory");
  if (std::cmp_not_equal(status.st_size, bytes) || (seals & F_SEAL_SHRINK) == 0) {
    throw std::runtime_error("the shared memory does not fit the tensors");
  }
  void* begin = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  checked(begin == MAP_FAILED ? -1 : 0, fmt::format("map {} bytes of shared memory", bytes));
  madvise(begin, bytes, MADV_DONTFORK);
  madvise(begin, bytes, MADV_HUGEPAGE);
  bytes_ = {static_cast<std::byte*>(begin), bytes};
}

Segment::~Segment() { munmap(bytes_.data(), bytes_.size()); }

}  // namespace gossip
