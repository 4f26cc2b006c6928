//! Checks that a cart has exactly the items that a mandate asks for, with no unit missing or extra.

use petgraph::algo::ford_fulkerson;
use petgraph::graph::DiGraph;
use serde::Deserialize;

use super::checkout::LineItem;
use super::sd_jwt::Disclosed;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Requirement {
    #[serde(rename = "id")]
    _id: String,
    /// If this list is empty, no item meets the requirement.
    pub(super) acceptable_items: Disclosed<Acceptable>,
    pub(super) quantity: u32,
}

#[derive(Debug, Deserialize)]
pub(super) struct Acceptable {
    pub(super) id: String,
}

/// One item may suit several requirements, so this is a problem of maximal flow.
pub(super) fn are_met(requirements: &[Requirement], cart: &[LineItem]) -> bool {
    let wanted: u64 = requirements.iter().map(|it| u64::from(it.quantity)).sum();
    let offered: u64 = cart.iter().map(|it| u64::from(it.quantity)).sum();
    let mut graph = DiGraph::<(), u64>::new();
    let (source, sink) = (graph.add_node(()), graph.add_node(()));
    let lines = Vec::from_iter(cart.iter().map(|line| (graph.add_node(()), line)));
    let to_sink = lines.iter().map(|(node, line)| (*node, sink, u64::from(line.quantity)));
    graph.extend_with_edges(to_sink);
    for Requirement { acceptable_items: Disclosed(acceptable), quantity, .. } in requirements {
        let (node, quantity) = (graph.add_node(()), u64::from(*quantity));
        let suits =
            lines.iter().filter(|(_, line)| acceptable.iter().any(|it| it.id == line.item.id));
        graph.add_edge(source, node, quantity);
        graph.extend_with_edges(suits.map(|(line, _)| (node, *line, quantity)));
    }
    wanted == offered && ford_fulkerson(&graph, source, sink).0 == wanted
}
