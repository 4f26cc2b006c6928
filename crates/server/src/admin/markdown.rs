//! A description in Markdown, as a tree of the few elements that the console makes.
//!
//! A document's author is a stranger. So the tree has no attributes, markup in the text stays text,
//! and a link shows its address without leading there.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::Serialize;

/// Deeper elements give their content to their parent.
const MAX_DEPTH: usize = 16;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Node {
    Text(String),
    Element(&'static str, Vec<Node>),
}

pub(super) fn parse(markdown: &str) -> Vec<Node> {
    // Each open element has its tag, and the position in `nodes` at which its content starts.
    let (mut nodes, mut open) = (Vec::new(), Vec::new());
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(tag) => open.push((tag, nodes.len())),
            Event::End(_) => {
                let Some((tag, start)) = open.pop() else { continue };
                if let Tag::Link { dest_url, .. } = &tag
                    && !matches!(&nodes[start..], [Node::Text(text)] if **text == **dest_url)
                {
                    nodes.push(Node::Text(format!(" ({dest_url})")));
                }
                if let Some(name) = element_name(&tag).filter(|_| open.len() < MAX_DEPTH) {
                    let content = nodes.split_off(start);
                    nodes.push(Node::Element(name, content));
                }
            }
            Event::Code(text) => {
                nodes.push(Node::Element("code", vec![Node::Text(text.to_string())]))
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                nodes.push(Node::Text(text.to_string()));
            }
            Event::SoftBreak | Event::HardBreak => nodes.push(Node::Text("\n".to_owned())),
            _ => {}
        }
    }
    nodes
}

fn element_name(tag: &Tag<'_>) -> Option<&'static str> {
    Some(match tag {
        Tag::Paragraph | Tag::HtmlBlock => "p",
        Tag::Heading { .. } => "h3",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => "pre",
        Tag::List(Some(_)) => "ol",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "i",
        Tag::Strong => "b",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn emphasis_and_lists_are_elements_while_markup_and_links_are_text() {
        let tree = parse("**Lists** <b>`a`</b>.\n\n- [Docs](javascript:x)\n- <https://a.example>");
        let paragraph = json!([["b", ["Lists"]], " ", "<b>", ["code", ["a"]], "</b>", "."]);
        let items = json!([["li", ["Docs", " (javascript:x)"]], ["li", ["https://a.example"]]]);
        assert_eq!(json!(tree), json!([["p", paragraph], ["ul", items]]));
    }

    #[test]
    fn text_that_nests_without_end_is_kept_at_a_bounded_depth() {
        let tree = json!(parse(&format!("{}deep", "> ".repeat(5_000)))).to_string();
        assert_eq!((tree.matches("blockquote").count(), tree.contains("deep")), (MAX_DEPTH, true));
    }
}
