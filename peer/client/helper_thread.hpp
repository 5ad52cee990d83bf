#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <optional>
#include <thread>
#include <utility>

namespace gossip::client {

/// Runs one job at a time in the background. Starting a thread for each would hold the trainer
/// longer than all the rest of an overlapped round on a GPU.
template <class Result>
class HelperThread {
 public:
  HelperThread() = default;
  HelperThread(const HelperThread&) = delete;
  HelperThread& operator=(const HelperThread&) = delete;
  ~HelperThread() { assign({}); }

  /// The previous job must have ended.
  std::future<Result> run(std::function<Result()> work) {
    std::packaged_task<Result()> job(std::move(work));
    std::future<Result> result = job.get_future();
    assign(std::move(job));
    return result;
  }

 private:
  using Job = std::packaged_task<Result()>;

  void assign(Job job) {
    {
      const std::scoped_lock lock(mutex_);
      next_ = std::move(job);
    }
    assigned_.notify_one();
  }

  Job take() {
    std::unique_lock lock(mutex_);
    assigned_.wait(lock, [&] { return next_.has_value(); });
    return *std::exchange(next_, std::nullopt);  // NOLINT(bugprone-unchecked-optional-access)
  }

  std::mutex mutex_;
  std::condition_variable assigned_;
  std::optional<Job> next_;  ///< An empty job ends the thread.
  std::jthread thread_{[this] {
    for (Job job = take(); job.valid(); job = take()) job();
  }};
};

}  // namespace gossip::client
