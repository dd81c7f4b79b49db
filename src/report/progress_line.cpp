#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/text.hpp"
#include "os/standard_streams.hpp"
#include "report/escape.hpp"
#include "report/terminal.hpp"

namespace onnx_opt {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kQuietStart{1000};
constexpr std::chrono::milliseconds kTerminalInterval{200};
/// A log keeps every line, so it gets few.
constexpr std::chrono::milliseconds kLogInterval{2000};

}  // namespace

struct ProgressLine::State {
  explicit State(std::FILE* target)
      : stream(target), redraws(is_terminal(target)), thread([this] { run(); }) {}

  void run() {
    std::unique_lock lock(mutex);
    auto pause = kQuietStart;
    while (!wake.wait_for(lock, pause, [this] { return is_finished; })) {
      show();
      pause = redraws ? kTerminalInterval : kLogInterval;
    }
    if (redraws) redraw("");
  }

  void show() {
    if (step.empty()) return;
    if (redraws) {
      const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - start);
      const std::string line = text("[{} s] {}", seconds.count(), step);
      const int width = style_of(stream).width;
      redraw(width > 1 ? shortened(line, width - 1) : line);
    } else if (step != shown) {
      shown = step;
      put(step + "...\n");
    }
  }

  /// Overwrites with spaces, which needs no escape codes.
  void redraw(const std::string& line) {
    if (line == shown) return;
    put(text("\r{:{}}\r{}", "", display_width(shown), line));
    shown = line;
  }

  void put(const std::string& content) const {
    std::fputs(content.c_str(), stream);
    std::fflush(stream);
  }

  std::FILE* stream;
  bool redraws;
  Clock::time_point start = Clock::now();
  std::mutex mutex;
  std::condition_variable wake;
  std::string step;
  std::string shown;
  bool is_finished = false;
  /// Last, because it uses all of the above from the start.
  std::thread thread;
};

ProgressLine::ProgressLine(std::FILE* stream)
    : state_(stream ? std::make_unique<State>(stream) : nullptr) {}

ProgressLine::~ProgressLine() { finish(); }

void ProgressLine::update(std::string_view step) {
  if (!state_) return;
  const std::scoped_lock lock(state_->mutex);
  state_->step = printable(step);
}

void ProgressLine::finish() {
  if (!state_) return;
  {
    const std::scoped_lock lock(state_->mutex);
    state_->is_finished = true;
  }
  state_->wake.notify_one();
  state_->thread.join();
  state_.reset();
}

}  // namespace onnx_opt
