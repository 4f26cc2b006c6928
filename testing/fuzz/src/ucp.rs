//! UCP's profiles, and its A2A actions with their header.

use duta_types::{Json, Message, Part};
use duta_ucp::{BusinessProfile, Endpoints, read_action};

/// The first line is a merchant's profile, the second a platform's, the third a `UCP-Agent` header,
/// and each later one a data part.
pub(crate) fn fuzz(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let mut lines = text.lines();
    let [merchant, platform, header] = [(); 3].map(|()| lines.next().unwrap_or_default());
    if let Ok(profile) = BusinessProfile::read(merchant.as_bytes()) {
        let profile = profile.clone().with_ap2(serde_json::Value::Null).unwrap_or(profile);
        drop((profile.served(&Endpoints { card: String::new(), mcp: None }), profile.extension()));
        drop(profile.negotiate(platform.as_bytes()).map(|shared| shared.to_json()));
    }
    let mut message =
        Message::user(lines.filter_map(|line| Json::parse(line).ok()).map(Part::data));
    drop(read_action(&mut message, Some(header)));
}
