#include "report/html_page.hpp"

#include "base/text.hpp"
#include "report/escape.hpp"

namespace onnx_opt {
namespace {

constexpr std::string_view kPolicy =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

constexpr std::string_view kStyle = R"css(
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --muted: #636c76; --line: #d8dee4;
  --panel: #f6f8fa; --before: #a8b1bb; --after: #0b6bcb; --good: #1a7f37; --warn: #9a6700;
  --bad: #cf222e; }
@media (prefers-color-scheme: dark) {
  :root { --page: #0f1318; --ink: #e3e8ee; --muted: #939ca7; --line: #30363d; --panel: #181d24;
    --before: #5b6570; --after: #58a6ff; --good: #3fb950; --warn: #d29922; --bad: #f85149; }
}
* { box-sizing: border-box; }
body { max-width: 1200px; margin: 0 auto; padding: 24px; background: var(--page); color: var(--ink);
  font: 14px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 22px; }
h2 { margin: 32px 0 8px; font-size: 17px; }
h3 { margin: 0; font-size: 15px; }
p { margin: 4px 0 8px; }
table { border-collapse: collapse; }
th, td { padding: 3px 16px 3px 0; text-align: left; vertical-align: top; }
th { color: var(--muted); font-weight: 500; white-space: nowrap; }
thead th { border-bottom: 1px solid var(--line); }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.muted { color: var(--muted); }
.good { --tone: var(--good); }
.warn { --tone: var(--warn); }
.bad { --tone: var(--bad); }
.verdict { margin-bottom: 12px; padding: 12px 16px; border-left: 5px solid var(--tone);
  border-radius: 4px; background: color-mix(in srgb, var(--tone) 9%, var(--page)); }
.verdict h1 { color: var(--tone); }
.verdict p { margin: 2px 0 0; }
.tiles { display: flex; flex-wrap: wrap; gap: 12px; margin-bottom: 12px; }
.tiles div { flex: 1 1 auto; padding: 8px 16px; border-radius: 6px; background: var(--panel); }
.tiles b { display: block; font-size: 19px; font-weight: 600; }
.facts th, .facts td { padding-block: 1px; }
.misses { width: 100%; }
.misses tr + tr { border-top: 1px solid var(--line); }
.chart { columns: 2 420px; column-gap: 40px; }
.chart .row { display: grid; grid-template-columns: 190px 90px 1fr; gap: 10px; align-items: center;
  break-inside: avoid; }
.bar { height: 6px; margin: 1px 0; border-radius: 0 2px 2px 0; }
.before { background: var(--before); }
.after { background: var(--after); }
.key { display: inline-block; width: 10px; height: 10px; margin-right: 4px; border-radius: 2px; }
.fusions { display: flex; flex-wrap: wrap; gap: 12px; }
.fusion { display: flex; flex-direction: column; flex: 1 1 auto; max-width: 100%; padding: 12px 16px; border: 1px solid var(--line);
  border-radius: 6px; }
.fusion p { width: 0; min-width: max(100%, 220px); }
.pair { display: flex; flex: 1; gap: 16px; align-items: center; justify-content: center; }
.pair svg { min-width: 0; height: auto; }
svg text { fill: var(--ink); font-size: 11px; }
svg .edge { fill: none; stroke: var(--before); }
svg .node { fill: var(--panel); stroke: var(--before); }
svg .new .node { fill: color-mix(in srgb, var(--after) 14%, var(--page)); stroke: var(--after); }
svg .port .node { fill: var(--page); stroke: none; }
svg .port text { font-size: 12px; font-style: italic; }
svg .port text, svg .axis text { fill: var(--muted); }
svg .axis line { stroke: var(--line); }
svg circle { fill: var(--after); }
svg circle.bad { fill: var(--bad); }
.depth { width: 100%; }
.scroll { max-height: 80vh; overflow: auto; border: 1px solid var(--line); border-radius: 6px; }
.lines { width: 100%; font: 12px/1.4 ui-monospace, monospace; }
.lines th, .lines td { padding: 2px 6px; white-space: nowrap; }
/* Names differ at their ends, so it is the beginning that is cut off. */
.lines td.name { width: 50%; max-width: 0; min-width: 120px; overflow: hidden; direction: rtl;
  text-overflow: ellipsis; }
.lines thead th { position: sticky; top: 0; background: var(--panel); }
.lines .removed { --tone: var(--warn); }
.lines .added { --tone: var(--after); }
.lines tr[class] { background: color-mix(in srgb, var(--tone) 10%, var(--page)); }
#divergence { outline: 2px solid var(--bad); outline-offset: -2px; scroll-margin-top: 120px; }
input, select { margin: 0 8px 8px 0; padding: 4px 8px; font: inherit; }
a { color: var(--after); }
)css";

}  // namespace

std::string html_page(std::string_view title, std::string_view body) {
  return text(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{}">
<title>{}</title>
<style>{}</style>
</head>
<body>
{}</body>
</html>
)",
              kPolicy, html_text(title), kStyle, body);
}

}  // namespace onnx_opt
