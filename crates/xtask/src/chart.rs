//! A bar chart of ratios, as SVG.

use std::fmt::Write;

const ROW: usize = 24;
const TOP: usize = 36;
const LABELS: f64 = 220.0;
const BARS: f64 = 410.0;

pub(crate) fn bars(ratios: &[(&str, f64)]) -> String {
    let (longest, height) = (
        ratios.iter().map(|(_, ratio)| *ratio).fold(1.0, f64::max),
        TOP + ROW * ratios.len() + 8,
    );
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"700\" height=\"{height}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"700\" height=\"{height}\" fill=\"white\"/>\n\
         <text x=\"10\" y=\"20\" font-weight=\"bold\">How many times less pintle needs than kube-apiserver with etcd</text>\n"
    );
    for (row, (name, ratio)) in ratios.iter().enumerate() {
        let (top, width) = (TOP + ROW * row, BARS * ratio / longest);
        let (label, baseline) = (
            name.replace(", CPU ms", ", CPU")
                .replace(", ms", "")
                .replace(", MiB", ""),
            top + 14,
        );
        let _ = writeln!(
            svg,
            "<text x=\"{}\" y=\"{baseline}\" text-anchor=\"end\">{label}</text>\
             <rect x=\"{LABELS}\" y=\"{top}\" width=\"{width:.0}\" height=\"18\" fill=\"#326ce5\"/>\
             <text x=\"{:.0}\" y=\"{baseline}\">{ratio:.1}×</text>",
            LABELS - 8.0,
            LABELS + width + 6.0,
        );
    }
    svg + "</svg>\n"
}
