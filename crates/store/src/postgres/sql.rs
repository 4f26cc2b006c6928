//! Statements that carry their parameters' types. They take one round trip and leave nothing in the
//! session, so a pooler may give each transaction another connection.

use std::borrow::Cow;

use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, Row};

pub(super) struct Sql<'a> {
    text: Cow<'static, str>,
    parameters: Vec<(Box<dyn ToSql + Send + Sync + 'a>, Type)>,
}

/// A value, with its type in SQL and that of an array of it.
pub(super) trait SqlValue: ToSql + Send + Sync {
    const TYPES: [Type; 2];
}

macro_rules! values {
    ($($rust:ty => $one:ident, $many:ident;)*) => {
        $(impl SqlValue for $rust {
            const TYPES: [Type; 2] = [Type::$one, Type::$many];
        })*
    };
}

values! {
    bool => BOOL, BOOL_ARRAY;
    i16 => INT2, INT2_ARRAY;
    i32 => INT4, INT4_ARRAY;
    i64 => INT8, INT8_ARRAY;
    &str => TEXT, TEXT_ARRAY;
    &[u8] => BYTEA, BYTEA_ARRAY;
    Vec<u8> => BYTEA, BYTEA_ARRAY;
}

impl<T: SqlValue> SqlValue for Option<T> {
    const TYPES: [Type; 2] = T::TYPES;
}

pub(super) fn sql<'a>(text: impl Into<Cow<'static, str>>) -> Sql<'a> {
    Sql { text: text.into(), parameters: Vec::new() }
}

impl<'a> Sql<'a> {
    /// Adds the next parameter.
    pub(super) fn bind<T: SqlValue + 'a>(mut self, value: T) -> Self {
        let [one, _] = T::TYPES;
        self.parameters.push((Box::new(value), one));
        self
    }

    /// Adds the next parameter: an array, with a value for each of `rows`.
    pub(super) fn column<R, T: SqlValue + 'a>(
        mut self,
        rows: impl IntoIterator<Item = R>,
        value: impl FnMut(R) -> T,
    ) -> Self {
        let [_, many] = T::TYPES;
        self.parameters.push((Box::new(Vec::from_iter(rows.into_iter().map(value))), many));
        self
    }

    pub(super) fn is_commit(&self) -> bool {
        self.text == "COMMIT"
    }

    pub(super) async fn run(&self, client: &Client) -> Result<Vec<Row>, Error> {
        let mut parameters: Vec<(&(dyn ToSql + Sync), Type)> = Vec::new();
        for (value, kind) in &self.parameters {
            parameters.push((&**value, kind.clone()));
        }
        client.query_typed(&self.text, &parameters).await
    }
}

/// A size as a parameter. It is at least 1, so that a budget always has room for one row.
pub(super) fn bounded(size: usize) -> i64 {
    i32::try_from(size).unwrap_or(i32::MAX).max(1).into()
}
