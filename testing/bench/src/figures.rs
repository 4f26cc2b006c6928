//! Summing up samples.

use std::fmt;
use std::time::Duration;

/// Some figures, at least one, in order.
#[derive(Clone)]
pub(crate) struct Figures(Vec<f64>);

impl Figures {
    pub(crate) fn millis(times: &[Duration]) -> Self {
        times.iter().map(|time| time.as_secs_f64() * 1e3).collect()
    }

    pub(crate) fn least(&self) -> f64 {
        self.0[0]
    }

    pub(crate) fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }

    pub(crate) fn p99(&self) -> f64 {
        self.0[self.0.len() * 99 / 100]
    }

    pub(crate) fn greatest(&self) -> f64 {
        self.0[self.0.len() - 1]
    }
}

impl FromIterator<f64> for Figures {
    fn from_iter<I: IntoIterator<Item = f64>>(figures: I) -> Self {
        let mut figures = Vec::from_iter(figures);
        figures.sort_by(f64::total_cmp);
        Self(figures)
    }
}

/// The median and the range.
impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, least, greatest] = [self.median(), self.least(), self.greatest()].map(show);
        write!(f, "{median} ({least} to {greatest})")
    }
}

/// To three digits or more, with commas between thousands.
pub(crate) fn show(figure: f64) -> String {
    match figure {
        ..9.995 => format!("{figure:.2}"),
        ..99.95 => format!("{figure:.1}"),
        ..999.5 => format!("{figure:.0}"),
        _ => {
            let digits = format!("{figure:.0}");
            let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
            Vec::from_iter(groups).join(",")
        }
    }
}

/// Takes each of `sides` in turn, `rounds` times over, so that all feel the same drift of the machine.
pub(crate) fn interleave<S, T>(
    rounds: usize,
    sides: &[S],
    mut turn: impl FnMut(&S) -> anyhow::Result<T>,
) -> anyhow::Result<Vec<Vec<T>>> {
    let mut results: Vec<Vec<T>> = sides.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        for (side, results) in sides.iter().zip(&mut results) {
            results.push(turn(side)?);
        }
    }
    Ok(results)
}

/// Starts a table in Markdown.
pub(crate) fn heading(title: &str, columns: &[&str]) {
    println!("\n## {title}\n\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}
