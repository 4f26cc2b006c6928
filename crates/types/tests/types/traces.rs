//! W3C Trace Context, by the rules of its specification.

use duta_types::Trace;
use http::HeaderMap;
use proptest::prelude::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const SPAN: &str = "00f067aa0ba902b7";
const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

fn passed_on(parent: &str) -> Option<String> {
    Trace::parse(parent, None).map(|trace| trace.to_string())
}

fn state(list: &str) -> Option<String> {
    Trace::parse(PARENT, Some(list)).unwrap().state.as_deref().map(str::to_owned)
}

fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, text)| (name.parse().unwrap(), text.parse().unwrap())).collect()
}

#[test]
fn a_later_version_and_unknown_flags_go_on_as_version_0_has_them() {
    for parent in [
        format!(" \t{PARENT} "),
        format!("cc-{TRACE}-{SPAN}-01"),
        format!("cc-{TRACE}-{SPAN}-01-what-the-future-will-be-like"),
        format!("00-{TRACE}-{SPAN}-f1"),
    ] {
        assert_eq!(passed_on(&parent).as_deref(), Some(PARENT), "{parent}");
    }
    for flags in ["00", "02", "03"] {
        let parent = format!("00-{TRACE}-{SPAN}-{flags}");
        assert_eq!(passed_on(&parent), Some(parent));
    }
}

#[test]
fn a_broken_traceparent_is_none() {
    for parent in [
        String::new(),
        PARENT.to_uppercase(),
        format!("{PARENT}-later"),
        format!("{PARENT}0"),
        format!("ff-{TRACE}-{SPAN}-01"),
        format!("cc-{TRACE}-{SPAN}-01.later"),
        format!("00-{:032}-{SPAN}-01", 0),
        format!("00-{TRACE}-{:016}-01", 0),
        format!("00-{}-0{SPAN}-01", &TRACE[1..]),
        format!("00-{TRACE}-{SPAN}-0g"),
        format!("00-{TRACE}-{SPAN}-0é"),
        format!("00_{TRACE}_{SPAN}_01"),
    ] {
        assert_eq!(passed_on(&parent), None, "{parent}");
    }
}

#[test]
fn a_tracestate_is_tidied_and_a_broken_one_is_left_out() {
    assert_eq!(state(" a=1 ,,\tt@v= x y,").as_deref(), Some("a=1,t@v= x y"));
    for list in ["", " , ", "a", "a=", "=1", "A=1", "@a=1", "a=1=2", "a=1,b c=2", "a=é", "a=1\n2"]
    {
        assert_eq!(state(list), None, "{list:?}");
    }
}

#[test]
fn a_long_tracestate_loses_whole_members_from_its_end() {
    let list = |count, value: &str| {
        (10..10 + count).map(|n| format!("k{n}={value}")).collect::<Vec<_>>().join(",")
    };
    assert_eq!(state(&list(33, "v")), Some(list(32, "v")));
    // Three of these and their commas are 512 bytes.
    let value = "v".repeat(166);
    assert_eq!(state(&list(4, &value)), Some(list(3, &value)));
}

#[test]
fn two_traceparent_headers_are_none_and_two_tracestate_headers_are_one_list() {
    assert_eq!(Trace::of(&headers(&[("traceparent", PARENT), ("traceparent", PARENT)])), None);
    assert_eq!(Trace::of(&headers(&[("tracestate", "a=1")])), None);
    let mut sent =
        headers(&[("tracestate", "a=1"), ("traceparent", PARENT), ("tracestate", "b=2")]);
    Trace::of(&sent).unwrap().write(&mut sent);
    assert_eq!(sent, headers(&[("traceparent", PARENT), ("tracestate", "a=1,b=2")]));
    Trace::parse(PARENT, None).unwrap().write(&mut sent);
    assert_eq!(sent, headers(&[("traceparent", PARENT)]));
}

proptest! {
    #[test]
    fn whatever_is_read_survives_a_header_and_the_store(list in "([a-c@ ]{1,2}=[ -~\t]{1,3},?){0,4}") {
        let trace = Trace::parse(&Trace::random().to_string(), Some(&list)).unwrap();
        let (mut sent, stored) = (HeaderMap::new(), serde_json::to_string(&trace).unwrap());
        trace.write(&mut sent);
        prop_assert_eq!(Trace::of(&sent), Some(trace.clone()));
        prop_assert_eq!(serde_json::from_str::<Trace>(&stored).unwrap(), trace);
    }
}
