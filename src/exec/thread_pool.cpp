#include "exec/thread_pool.hpp"

#include <Eigen/ThreadPool>
#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <optional>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

namespace onnx_opt {
namespace {

/// The fewest operations worth handing to another thread.
constexpr int64_t kMinChunkCost = 16384;
/// Waking a sleeping thread takes longer than many kernels do, so after a loop the helpers watch
/// for the next one for this long before they sleep.
constexpr std::chrono::microseconds kLinger{300};

/// Whether `condition` comes true within kLinger. This never yields: on a busy machine that would
/// give the core away for milliseconds, in which hundreds of loops go by.
template <class Condition>
bool comes_true_soon(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kLinger;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  return true;
}

int available_cores() {
#ifdef __linux__
  // Unlike hardware_concurrency(), this follows taskset and a container's CPU set.
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace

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
        invoke_(body_, begin, end);
      } catch (...) {
        if (!failed_.exchange(true)) error_ = std::current_exception();
        next_ = count_;
      }
      begin = next_.load();
    }
  }

  void rethrow_error() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  int64_t count_;
  int64_t min_chunk_;
  int64_t threads_;
  const void* body_;
  Invoke invoke_;
  std::atomic<int64_t> next_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
};

/// The threads other than the caller.
class ThreadPool::Helpers {
 public:
  explicit Helpers(int count) : count_(count) {}

  /// Works through `job` together with the helpers, or alone if they have another.
  void share(Job& job) {
    if (busy_.exchange(true)) return job.work();
    current_ = &job;
    ++generation_;
    wake();
    job.work();
    current_ = nullptr;
    while (!comes_true_soon([this] { return inside_ == 0; })) std::this_thread::yield();
    busy_ = false;
  }

 private:
  void wake() {
    if (!pool_) pool_.emplace(count_, /*allow_spinning=*/false);
    for (int asleep = count_ - awake_; asleep > 0; --asleep) {
      ++awake_;
      pool_->Schedule([this] { serve(); });
    }
  }

  void serve() {
    uint64_t seen = 0;
    while (true) {
      while (comes_true_soon([&] { return generation_ != seen; })) {
        seen = generation_;
        ++inside_;
        if (Job* job = current_) job->work();
        --inside_;
      }
      --awake_;
      // A job published just now counted this thread as awake, and woke nobody in its place.
      if (generation_ == seen) return;
      ++awake_;
    }
  }

  int count_;
  std::atomic<bool> busy_{false};
  std::atomic<Job*> current_{nullptr};
  std::atomic<uint64_t> generation_{0};
  std::atomic<int> awake_{0};
  /// Helpers that may be reading `current_`, which lives on the caller's stack.
  std::atomic<int> inside_{0};
  /// Last, so that its threads are joined before the rest is destroyed.
  std::optional<Eigen::ThreadPool> pool_;
};

ThreadPool::ThreadPool(int threads)
    : threads_(threads > 0 ? threads : available_cores()),
      helpers_(threads_ > 1 ? std::make_unique<Helpers>(threads_ - 1) : nullptr) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(int64_t count, int64_t cost, const void* body, Invoke invoke) {
  if (count <= 0) return;
  const int64_t min_chunk = std::max<int64_t>(1, kMinChunkCost / std::max<int64_t>(1, cost));
  if (!helpers_ || count < 2 * min_chunk) return invoke(body, 0, count);
  Job job(count, min_chunk, threads_, body, invoke);
  helpers_->share(job);
  job.rethrow_error();
}

}  // namespace onnx_opt
