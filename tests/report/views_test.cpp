#include "report/views.hpp"

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <thread>

#include "base/text.hpp"
#include "report/escape.hpp"
#include "report/numbers.hpp"

namespace onnx_opt {
namespace {

using Catch::Matchers::ContainsSubstring;

const std::string kHostile = "<script>\x1b[2J|`a`\n\xff\"";

OptimizeResult sample_result(const std::string& name) {
  const AppliedRewrite rewrite{.rule = "attention",
                               .kind = "gpt-attention",
                               .is_fusion = true,
                               .node = name,
                               .removed = {{name, {name}, {name + "1"}}}};
  const MissedRewrite miss{"attention", true,        name,          "Softmax",
                           "odd-axis",  "it is odd", "make it even"};
  return {.before = {name, 2000, 14, {{name, 9}, {"Relu", 1}}},
          .after = {"out.onnx", 1000, 17, {{"com.microsoft.Attention", 1}, {"Relu", 1}}},
          .written = true,
          .journal = {.applied = {rewrite}, .missed = {miss, miss, miss}, .assumptions = {name}},
          .verification = {.status = VerificationStatus::Passed, .trials = {{.sizes = name}}},
          .rolled_back = {{rewrite, name}},
          .details = {.sizes = name, .fusions = {{rewrite, 1}}}};
}

DiffResult sample_diff(const std::string& name, size_t lines, size_t divergence) {
  DiffResult result{.name_a = name, .name_b = name, .sizes = name, .first_divergence = divergence};
  result.verification = {.status = VerificationStatus::Failed, .reason = name};
  for (size_t index = 0; index < lines; ++index) {
    const ResultSummary side{text("{}#{}#", name, index), name, DType::Float, {2, 3}, "ABCD"};
    result.lines.push_back({index < divergence ? DiffMark::Same : DiffMark::Different, side, side});
  }
  return result;
}

int widest_line(std::string_view lines) {
  int widest = 0;
  for (size_t end = 0; (end = lines.find('\n')) != std::string_view::npos;
       lines.remove_prefix(end + 1)) {
    widest = std::max(widest, display_width(lines.substr(0, end)));
  }
  return widest;
}

}  // namespace

TEST_CASE("any bytes become plain text") {
  CHECK(valid_utf8("é\n\xff\xc0\xaf\xed\xa0\x80\xe2\x82") ==
        "é\n\\xff\\xc0\\xaf\\xed\\xa0\\x80\\xe2\\x82");
  CHECK(printable("a\x1b[0m\r\xc2\x9b\xe2\x80\xa8名") == "a\\x1b[0m\\x0d\\u009b\\u2028名");
  CHECK(html_text("<a b='c'>&\"") == "&#60;a b=&#39;c&#39;&#62;&#38;&#34;");
  CHECK(markdown_text("/h.0/onnx::Add_1") == "/h.0/onnx::Add_1");
  CHECK(markdown_text("_a_|[b](c)<d>") == R"(\_a\_\|\[b\](c)\<d\>)");
  CHECK(markdown_text("@all a://b :cat:") == "@&#8203;all a:&#8203;//b :&#8203;cat:");
}

TEST_CASE("hostile names stay text in every view") {
  const OptimizeResult result = sample_result(kHostile);
  const DiffResult diff = sample_diff(kHostile, 5, 2);
  std::vector<std::string> views = {summary_text(result, {}, true), diff_text(diff, {}, true)};
  for (const ReportFormat format :
       {ReportFormat::Json, ReportFormat::Markdown, ReportFormat::Html}) {
    for (const std::string& view : {render_report(result, format), render_report(diff, format)}) {
      if (format != ReportFormat::Json) CHECK_THAT(view, !ContainsSubstring("<script>\\x1b"));
      views.push_back(view);
    }
  }
  for (const std::string& view : views) {
    CHECK(view.find_first_of("\x1b\xff") == std::string::npos);
    CHECK_THAT(view, !ContainsSubstring("`\n") && ContainsSubstring("xff"));
  }
}

TEST_CASE("the summary counts attention, and --explain groups near misses") {
  const OptimizeResult result = sample_result("n");
  CHECK_THAT(summary_text(result, {}, false),
             ContainsSubstring("10 -> 2 (-80%)") &&
                 ContainsSubstring("1 of 4 blocks fused, 3 left (--explain says why)") &&
                 !ContainsSubstring("it is odd"));
  CHECK_THAT(summary_text(result, {}, true),
             ContainsSubstring("attention, 3 times") && ContainsSubstring("and 1 more") &&
                 ContainsSubstring("it is odd") && ContainsSubstring("make it even"));
  CHECK_THAT(all_warnings(result).at(0), ContainsSubstring("rolled back gpt-attention at 'n'"));
}

TEST_CASE("only a check that passed is called verified") {
  OptimizeResult result = sample_result("n");
  for (const auto status : {VerificationStatus::Passed, VerificationStatus::Partial,
                            VerificationStatus::Failed, VerificationStatus::Skipped}) {
    result.verification.status = status;
    const bool says_so = summary_text(result, {}, false).find("and verified") != std::string::npos;
    CHECK(says_so == (status == VerificationStatus::Passed));
  }
}

TEST_CASE("text keeps to the terminal's width, and has colour only if asked") {
  const std::string name = std::string(150, 'x') + "名前名前名前";
  for (const int width : {40, 80, 132}) {
    CHECK(widest_line(summary_text(sample_result(name), {.width = width}, true)) <= width);
    CHECK(widest_line(diff_text(sample_diff(name, 30, 20), {.width = width}, false)) <= width);
  }
  CHECK_THAT(summary_text(sample_result("n"), {.colour = true}, false),
             ContainsSubstring("\x1b[33m"));
  CHECK(shortened("abcdefghijklmnop", 8) == "ab..mnop");
  CHECK(display_width(shortened("名前名前名前", 7)) <= 7);
}

TEST_CASE("long runs are folded, but never the first divergence") {
  const DiffResult diff = sample_diff("v", 5000, 4000);
  CHECK_THAT(diff_text(diff, {}, false),
             ContainsSubstring("... 3,991 same") && ContainsSubstring("v#4000#") &&
                 ContainsSubstring("first divergence") && !ContainsSubstring("v#2000#"));
  CHECK_THAT(diff_text(diff, {}, true), ContainsSubstring("v#2000#"));
}

TEST_CASE("Markdown fits a pull-request comment") {
  DiffResult diff = sample_diff(std::string(300, '*'), 5000, 4000);
  for (size_t index = 0; index < 4000; index += 2) diff.lines[index].mark = DiffMark::OnlyB;
  const std::string report = render_report(diff, ReportFormat::Markdown);
  CHECK(report.size() < 65'536);
  CHECK_THAT(report, ContainsSubstring("Diverges"));
}

TEST_CASE("progress shows only once the work has taken a second") {
  std::FILE* log = std::tmpfile();
  ProgressLine(log).update("quick");
  CHECK(std::ftell(log) == 0);

  ProgressLine progress(log);
  progress.update("slow\x1b");
  for (int wait = 0; wait < 600 && std::ftell(log) == 0; ++wait) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  progress.finish();
  std::array<char, 32> line{};
  REQUIRE(std::fseek(log, 0, SEEK_SET) == 0);
  CHECK(std::string(line.data(), std::fread(line.data(), 1, line.size(), log)) == "slow\\x1b...\n");
  std::fclose(log);
}

TEST_CASE("numbers and formats are spelled for people") {
  CHECK(counted(1234567, "node") == "1,234,567 nodes");
  CHECK(bytes_text(437'900'000) == "438 MB");
  CHECK(seconds_text(0.01234) == "12.3 ms");
  CHECK(error_text(2.38e-7) == "2.4e-07");
  CHECK(report_format("a/b.HTML") == ReportFormat::Html);
  CHECK_THROWS_WITH(report_format("b.txt"), ContainsSubstring(".json, .md or .html"));
}

}  // namespace onnx_opt
