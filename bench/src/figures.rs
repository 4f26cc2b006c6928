//! Summing up samples, and judging them by a target.

/// Some figures, at least one, in order.
pub(crate) struct Figures(Vec<f64>);

impl Figures {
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

/// Prints the verdict, and returns it.
pub(crate) fn judge(target: &str, met: bool) -> bool {
    println!("  {target}: {}.", if met { "met" } else { "MISSED" });
    met
}
