//! Selecting tasks' logs, and taking them from the rows without a copy.

use bytes::Bytes;
use duta_engine::store::{Bounded, Segment, StoredTask};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, Type};

use super::columns::{self, damaged, number};
use super::error::Result;

/// A smaller value is copied, so that it does not keep its connection's buffer alive.
const MIN_SHARED: usize = 64 << 10;

/// The columns that [`stored`] reads beside the head of `duta_tasks AS t`, for the segments `s` that
/// meet `condition`.
pub(super) fn select(condition: &str) -> String {
    let segments =
        format!("FROM duta_segments AS s WHERE s.task = t.key AND {condition} ORDER BY s.last");
    format!(
        "t.packed, ARRAY(SELECT s.first {segments}) AS firsts, ARRAY(SELECT s.events {segments}) AS events"
    )
}

/// The bytes that [`select`] would read. PostgreSQL finds a value's length without the value.
pub(super) fn size(condition: &str) -> String {
    format!(
        "(coalesce(octet_length(t.packed), 0) + (SELECT coalesce(sum(octet_length(s.events)), 0)
                                                 FROM duta_segments AS s WHERE s.task = t.key AND {condition}))"
    )
}

/// The room of a read, as a parameter.
pub(super) fn room(room: usize) -> i64 {
    i64::try_from(room).unwrap_or(i64::MAX)
}

/// Reads the rows of a statement that selects logs only if its column `needed` is within `room`.
pub(super) fn within<T>(
    rows: &[Row],
    room: usize,
    read: impl FnOnce(&[Row]) -> Result<T>,
) -> Result<Bounded<T>> {
    let needed = rows.first().map_or(Ok(0), |row| number(row, "needed"))?;
    match usize::try_from(needed).unwrap_or(usize::MAX) {
        needed if needed > room => Ok(Bounded::Needs(needed)),
        _ => read(rows).map(Bounded::Fits),
    }
}

pub(super) fn stored(row: &Row) -> Result<StoredTask> {
    let (firsts, array): (Vec<i64>, _) = (row.try_get("firsts")?, events(row)?);
    let events =
        Vec::<&[u8]>::from_sql(&Type::BYTEA_ARRAY, &array).map_err(|_| damaged("events"))?;
    let segment = |(first, events): (i64, _)| Segment {
        first: first.cast_unsigned(),
        bytes: array.slice_ref(events),
    };
    let packed = columns::packed(row)?.map(|bytes| Segment { first: 1, bytes });
    let segments = packed.into_iter().chain(firsts.into_iter().zip(events).map(segment)).collect();
    Ok(StoredTask { head: columns::head(row)?, segments })
}

pub(super) fn segment(row: &Row) -> Result<Segment> {
    Ok(Segment { first: number(row, "first")?, bytes: events(row)? })
}

/// The column `events`, as it came over the wire.
fn events(row: &Row) -> Result<Bytes> {
    let RawValue(raw) = row.try_get("events")?;
    Ok(match raw.len() < MIN_SHARED {
        true => Bytes::copy_from_slice(raw),
        false => Bytes::from_owner(EventsOf(row.clone())),
    })
}

/// A row, which stands for the bytes of its column `events`.
struct EventsOf(Row);

impl AsRef<[u8]> for EventsOf {
    fn as_ref(&self) -> &[u8] {
        self.0.try_get("events").map_or(&[], |RawValue(raw)| raw)
    }
}

struct RawValue<'a>(&'a [u8]);

impl<'a> FromSql<'a> for RawValue<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
