#include "report/drawings.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/text.hpp"
#include "report/escape.hpp"
#include "report/numbers.hpp"
#include "report/terminal.hpp"

namespace onnx_opt {
namespace {

constexpr size_t kMaxDrawnNodes = 80;
constexpr double kBoxHeight = 20;
constexpr double kRowHeight = 33;
constexpr double kBoxGap = 10;
constexpr double kLetterWidth = 6.6;
constexpr int kLongestOperator = 32;

struct Box {
  std::string label;
  std::string tooltip;
  bool is_port = false;
  std::vector<size_t> sources;
  /// Counted from the bottom.
  int row = 0;
  double x = 0;

  double width() const { return display_width(label) * kLetterWidth + 14; }
};

/// Gives each name a letter of its own: a to z, then a1 and so on.
class Letters {
 public:
  std::string of(std::string_view name) {
    const size_t index = indices_.emplace(name, indices_.size()).first->second;
    const auto letter = static_cast<char>('a' + index % 26);
    return index < 26 ? std::string(1, letter) : text("{}{}", letter, index / 26);
  }

 private:
  std::unordered_map<std::string_view, size_t> indices_;
};

/// Turns nodes in any order into boxes of which each comes after its sources.
class BoxMaker {
 public:
  BoxMaker(std::span<const NodeRecord> nodes, Letters& letters) : letters_(letters) {
    for (const NodeRecord& node : nodes) {
      for (const std::string& output : node.outputs) producers_.emplace(output, &node);
    }
    for (const NodeRecord& node : nodes) add(node);
  }

  std::vector<Box> boxes() && { return std::move(boxes_); }

 private:
  void add(const NodeRecord& node) {
    if (!started_.insert(&node).second) return;
    Box box{shortened(printable(node.op), kLongestOperator), join(node.outputs, ", ")};
    for (const std::string& input : node.inputs) box.sources.push_back(source_of(input));
    for (const std::string& output : node.outputs) box_of_value_[output] = boxes_.size();
    boxes_.push_back(std::move(box));
  }

  size_t source_of(const std::string& value) {
    if (const auto producer = producers_.find(value); producer != producers_.end()) {
      add(*producer->second);
    }
    const auto [entry, is_new] = box_of_value_.emplace(value, boxes_.size());
    if (is_new) boxes_.push_back({letters_.of(value), value, true});
    return entry->second;
  }

  Letters& letters_;
  std::unordered_map<std::string_view, const NodeRecord*> producers_;
  std::unordered_set<const NodeRecord*> started_;
  std::unordered_map<std::string_view, size_t> box_of_value_;
  std::vector<Box> boxes_;
};

/// Puts each box one row above its highest reader and, as far as there is room, over its readers.
/// Returns the number of rows.
int lay_out(std::vector<Box>& boxes) {
  std::vector<std::vector<size_t>> readers(boxes.size());
  std::vector<std::vector<size_t>> rows;
  for (size_t index = boxes.size(); index-- > 0;) {
    for (const size_t source : boxes[index].sources) {
      boxes[source].row = std::max(boxes[source].row, boxes[index].row + 1);
      readers[source].push_back(index);
    }
    rows.resize(std::max<size_t>(rows.size(), boxes[index].row + 1));
    rows[boxes[index].row].push_back(index);
  }
  for (std::vector<size_t>& row : rows) {
    for (const size_t index : row) {
      for (const size_t reader : readers[index]) {
        boxes[index].x += boxes[reader].x / static_cast<double>(readers[index].size());
      }
    }
    std::ranges::sort(row, {}, [&](size_t index) { return std::pair(boxes[index].x, index); });
    double free_from = -1e9;
    double pushed = 0;
    for (const size_t index : row) {
      Box& box = boxes[index];
      const double x = std::max(box.x, free_from + box.width() / 2);
      pushed += x - box.x;
      box.x = x;
      free_from = x + box.width() / 2 + kBoxGap;
    }
    for (const size_t index : row) boxes[index].x -= pushed / static_cast<double>(row.size());
  }
  return static_cast<int>(rows.size());
}

double top_of(const Box& box, int rows) { return (rows - 1 - box.row) * kRowHeight + 1; }

/// An edge that skips rows bows out, so as not to hide behind the boxes between.
std::string edge_drawing(const Box& source, const Box& reader, int rows) {
  const double from = top_of(source, rows) + kBoxHeight;
  const double to = top_of(reader, rows);
  const bool is_hidden = source.row - reader.row > 1 && std::abs(source.x - reader.x) < 40;
  const double bow = is_hidden ? 70 : 0;
  const double pull = (to - from) * (is_hidden ? 0.15 : 0.5);
  return text(
      R"(<path class="edge" d="M{:.0f} {:.0f}C{:.0f} {:.0f} {:.0f} {:.0f} {:.0f} {:.0f}"/>)",
      source.x, from, source.x + bow, from + pull, reader.x + bow, to - pull, reader.x, to);
}

std::string box_drawing(const Box& box, int rows, bool is_new) {
  const double top = top_of(box, rows);
  return text(R"(<g class="{}"><title>{}</title>)"
              R"(<rect class="node" x="{:.0f}" y="{:.0f}" width="{:.0f}" height="{}" rx="4"/>)"
              R"(<text x="{:.0f}" y="{:.0f}" text-anchor="middle">{}</text></g>)",
              box.is_port ? "port"
              : is_new    ? "new"
                          : "old",
              html_text(box.tooltip), box.x - box.width() / 2, top, box.width(), kBoxHeight, box.x,
              top + 14, html_text(box.label));
}

/// A logarithmic axis with a line for exact agreement below it.
class ErrorAxis {
 public:
  static constexpr double kLeft = 50;
  static constexpr double kRight = 1140;
  static constexpr double kTop = 10;
  static constexpr double kBottom = 150;
  static constexpr double kExact = 175;

  ErrorAxis(std::span<const ErrorPoint> points, int lowest, int highest)
      : lowest_(lowest), highest_(highest) {
    for (const ErrorPoint& point : points) {
      const double error = point.error;
      if (error <= 0) continue;
      const double exponent = std::clamp(std::log10(error), -16.0, 1.0);
      lowest_ = std::min(lowest_, static_cast<int>(std::floor(exponent)));
      highest_ = std::max(highest_, static_cast<int>(std::ceil(exponent)));
    }
  }

  double y(double error) const {
    if (error <= 0) return kExact;
    const double share = (std::log10(error) - lowest_) / (highest_ - lowest_);
    return kBottom - std::clamp(share, 0.0, 1.0) * (kBottom - kTop);
  }

  std::string drawing() const {
    std::string result = grid_line(kExact, "exact");
    for (int exponent = highest_; exponent >= lowest_; exponent -= 1 + (highest_ - lowest_) / 8) {
      result += grid_line(y(std::pow(10.0, exponent)), text("1e{}", exponent));
    }
    return text(R"(<g class="axis">{}<text x="{}" y="197">inputs</text>)"
                R"(<text x="{}" y="197" text-anchor="end">outputs</text></g>)",
                result, kLeft, kRight);
  }

 private:
  static std::string grid_line(double y, std::string_view label) {
    return text(R"(<line x1="{0}" x2="{1}" y1="{2:.0f}" y2="{2:.0f}"/>)"
                R"(<text x="{3}" y="{4:.0f}" text-anchor="end">{5}</text>)",
                kLeft, kRight, y, kLeft - 10, y + 4, label);
  }

  int lowest_;
  int highest_;
};

std::string subgraph_drawing(std::span<const NodeRecord> nodes, bool are_new, Letters& letters) {
  std::vector<Box> boxes =
      BoxMaker(nodes.last(std::min(nodes.size(), kMaxDrawnNodes)), letters).boxes();
  if (boxes.empty()) boxes.push_back({"no nodes", "", true});
  const int rows = lay_out(boxes);
  double left = 0;
  double right = 0;
  std::string edges;
  std::string shapes;
  for (const Box& box : boxes) {
    left = std::min(left, box.x - box.width() / 2 - 2);
    right = std::max(right, box.x + std::max(box.width() / 2 + 2, 56.0));
    for (const size_t source : box.sources) edges += edge_drawing(boxes[source], box, rows);
    shapes += box_drawing(box, rows, are_new);
  }
  return text(
      R"(<svg role="img" aria-label="{0}" width="{1:.0f}" viewBox="{2:.0f} 0 {1:.0f} {3:.0f}">)"
      "{4}{5}</svg>",
      are_new ? "after" : "before", right - left, left, (rows - 1) * kRowHeight + kBoxHeight + 2,
      edges, shapes);
}

}  // namespace

std::string rewrite_drawing(const AppliedRewrite& rewrite) {
  Letters letters;
  const std::string before = subgraph_drawing(rewrite.removed, false, letters);
  const std::string after = subgraph_drawing(rewrite.added, true, letters);
  return text(R"(<div class="pair">{}<span class="muted">→</span>{}</div>)", before, after);
}

std::string error_drawing(std::span<const ErrorPoint> points, int lowest, int highest) {
  constexpr size_t kMaxPoints = 1000;
  const ErrorAxis axis(points, lowest, highest);
  std::string circles;
  const size_t stride = (points.size() + kMaxPoints - 1) / kMaxPoints;
  for (size_t first = 0; first < points.size(); first += stride) {
    const auto group = points.subspan(first, std::min(stride, points.size() - first));
    const ErrorPoint& worst = *std::ranges::max_element(group, {}, &ErrorPoint::error);
    const double share = (static_cast<double>(first) + 0.5) / static_cast<double>(points.size());
    circles += text(R"(<circle{} cx="{:.1f}" cy="{:.1f}" r="3"><title>{} {}: {}</title></circle>)",
                    worst.is_marked ? R"( class="bad")" : "",
                    std::lerp(ErrorAxis::kLeft, ErrorAxis::kRight, share), axis.y(worst.error),
                    html_text(worst.op), html_text(worst.name), error_text(worst.error));
  }
  return text(R"(<svg class="depth" role="img" aria-label="error of each result" )"
              R"(viewBox="0 0 1150 202">{}{}</svg>)"
              "\n",
              axis.drawing(), circles);
}

}  // namespace onnx_opt
