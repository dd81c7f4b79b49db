#include "api/diff.hpp"

#include "api/files.hpp"

namespace onnx_opt {

DiffResult diff(const std::string& path_a, const std::string& path_b, const DiffOptions& options) {
  check_report_paths(options.reports, {path_a, path_b});
  const std::unique_ptr<Runner> runtime = open_runtime(options.runtime);
  Model a = load_runnable(path_a, options.links);
  Model b = load_runnable(path_b, options.links);
  const VerifyOptions verify_options{.inputs = prepare_feeds(options.feeds, {&a, &b}),
                                     .rtol = options.rtol,
                                     .atol = options.atol,
                                     .runtime = runtime.get(),
                                     .threads = options.threads,
                                     .progress = options.progress};
  DiffResult result = diff_models(a, b, verify_options);
  result.name_a = path_a;
  result.name_b = path_b;
  write_reports(options.reports,
                [&result](ReportFormat format) { return render_report(result, format); });
  return result;
}

}  // namespace onnx_opt
