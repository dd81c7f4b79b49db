#pragma once

#include <cstdint>
#include <memory>

namespace onnx_opt {

/// Splits loops over threads. The calling thread works too, and idle threads sleep.
class ThreadPool {
 public:
  /// 0 means one for each core. Threads start when a loop first needs them.
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();

  /// Counts the caller, which works alone once the system has refused to start a thread.
  int threads() const { return threads_; }

  /// Calls `body(begin, end)` on disjoint ranges that cover [0, count), and returns when all are
  /// done. `cost` is the rough number of simple operations in one item: a loop too short to repay
  /// the hand-over, like one inside another, runs on the caller alone. The first exception that
  /// `body` throws is rethrown here.
  template <class Body>
  void parallel_for(int64_t count, int64_t cost, const Body& body) {
    run(count, cost, &body, [](const void* erased, int64_t begin, int64_t end) {
      (*static_cast<const Body*>(erased))(begin, end);
    });
  }

 private:
  using Invoke = void (*)(const void* body, int64_t begin, int64_t end);
  class Job;
  class Helpers;

  void run(int64_t count, int64_t cost, const void* body, Invoke invoke);

  int threads_;
  std::unique_ptr<Helpers> helpers_;
};

}  // namespace onnx_opt
