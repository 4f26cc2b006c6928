//! The chart: a pair of bars for each work, to a scale of its own.

use crate::figures::show;
use crate::score::Pair;

const WIDTH: usize = 840;
const TOP: usize = 44;
const ROW: usize = 46;
const BARS_FROM: f64 = 290.0;
const LONGEST_BAR: f64 = 320.0;

pub(crate) fn draw(pairs: &[Pair]) -> String {
    let height = TOP + ROW * pairs.len();
    let rows: String = pairs.iter().zip((TOP..).step_by(ROW)).map(row).collect();
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Duta's rates beside its peers'</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="24" font-weight="bold">Tasks, calls or events per second, on one core. Duta syncs and audits every task.</text>
{rows}</svg>
"##
    )
}

fn row((Pair { work, duta, peer, theirs }, y): (&Pair, usize)) -> String {
    let bar = |y: usize, colour: &str, rate: f64, name: &str| {
        let length = (rate / duta.max(*theirs) * LONGEST_BAR).max(1.0);
        let (after, baseline, rate) = (BARS_FROM + length + 6.0, y + 13, show(rate));
        format!(
            r#"<rect x="{BARS_FROM}" y="{y}" width="{length:.1}" height="16" fill="{colour}"/><text x="{after:.1}" y="{baseline}">{rate} {name}</text>"#
        )
    };
    let ours = bar(y, "#0b7a75", *duta, &format!("Duta ({}×)", show(duta / theirs)));
    let theirs = bar(y + 18, "#aeb6bf", *theirs, peer);
    format!("<text x=\"12\" y=\"{}\">{work}</text>{ours}{theirs}\n", y + 22)
}
