#include "exec/thread_pool.hpp"

#include <Eigen/ThreadPool>
#include <algorithm>
#include <atomic>
#include <exception>
#include <future>
#include <latch>
#include <system_error>

#include "os/processors.hpp"

namespace onnx_opt {
namespace {

/// The fewest operations worth handing to another thread.
constexpr int64_t kMinChunkCost = 16384;

/// Eigen's pool can only be destroyed whole, and hangs if a thread was refused. So its threads wait
/// to hear that all have started, and otherwise end without entering it.
struct AllOrNone : Eigen::StlThreadEnvironment {
  std::promise<bool>* outcome;
  std::shared_future<bool> all_started;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): Eigen calls it by this name
  EnvThread* CreateThread(std::function<void()> serve) {
    try {
      return new EnvThread([started = all_started, serve = std::move(serve)] {
        if (started.get()) serve();
      });
    } catch (...) {
      outcome->set_value(false);
      throw;
    }
  }
};

}  // namespace

class ThreadPool::Helpers : public Eigen::ThreadPoolTempl<AllOrNone> {
 public:
  explicit Helpers(int count, std::promise<bool> outcome = {})
      : ThreadPoolTempl(count, AllOrNone{{}, &outcome, outcome.get_future()}) {
    outcome.set_value(true);
  }
};

/// One loop, from which every thread takes chunks until none is left.
class ThreadPool::Job {
 public:
  Job(int64_t count, int64_t min_chunk, int threads, const void* body, Invoke invoke)
      : count_(count), min_chunk_(min_chunk), threads_(threads), body_(body), invoke_(invoke) {}

  void work() noexcept {
    int64_t begin = next_.load();
    while (begin < count_) {
      // Chunks shrink as the loop drains, so that the threads finish together.
      const int64_t size = std::max(min_chunk_, (count_ - begin) / (2 * threads_));
      const int64_t end = std::min(count_, begin + size);
      if (!next_.compare_exchange_weak(begin, end)) continue;
      try {
        if (!failed_) invoke_(body_, begin, end);
      } catch (...) {
        if (!failed_.exchange(true)) error_ = std::current_exception();
      }
      if (done_.fetch_add(end - begin) + (end - begin) == count_) finished_.count_down();
      begin = next_.load();
    }
  }

  /// Waits for the chunks that others have taken, but not for threads that have yet to wake.
  void finish() const {
    finished_.wait();
    if (error_) std::rethrow_exception(error_);
  }

 private:
  int64_t count_;
  int64_t min_chunk_;
  int64_t threads_;
  const void* body_;
  Invoke invoke_;
  std::atomic<int64_t> next_{0};
  std::atomic<int64_t> done_{0};
  std::latch finished_{1};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
};

ThreadPool::ThreadPool(int threads) : threads_(threads > 0 ? threads : available_cores()) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(int64_t count, int64_t cost, const void* body, Invoke invoke) {
  if (count <= 0) return;
  const int64_t min_chunk = std::max<int64_t>(1, kMinChunkCost / std::max<int64_t>(1, cost));
  if (threads_ == 1 || count < 2 * min_chunk) return invoke(body, 0, count);
  try {
    if (!helpers_) helpers_ = std::make_unique<Helpers>(threads_ - 1);
  } catch (const std::system_error&) {
    threads_ = 1;
  }
  const auto job = std::make_shared<Job>(count, min_chunk, threads_, body, invoke);
  for (int64_t helper = 1; helper < std::min<int64_t>(threads_, count / min_chunk); ++helper) {
    helpers_->Schedule([job] { job->work(); });
  }
  job->work();
  job->finish();
}

}  // namespace onnx_opt
