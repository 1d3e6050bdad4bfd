//! Trees to typed values, with errors that point at the value and name the nearest valid word.

use std::marker::PhantomData;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};
use serde::forward_to_deserialize_any;

use super::{Element, Entry, Error, Scalar, Span, Value};
use crate::text::unknown_name;

impl Element<'_> {
    /// Reads this value as `T`. Where `T` wants a string, any scalar gives its text as written.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        Decoder { element: self, drops_null_fields: false }.decode(PhantomData)
    }

    /// Reads a part of a Kubernetes object. The API server takes a null field for one that was left out.
    pub fn decode_object<T: DeserializeOwned>(&self) -> Result<T, Error> {
        Decoder { element: self, drops_null_fields: true }.decode(PhantomData)
    }

    fn expected(&self, wanted: &str) -> Error {
        Error::at(&self.span, format!("expected {wanted}, found {}", self.type_name()))
    }
}

#[derive(Clone, Copy)]
struct Decoder<'n, 'a> {
    element: &'n Element<'a>,
    drops_null_fields: bool,
}

impl<'n, 'a> Decoder<'n, 'a> {
    fn decode<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self).map_err(|error| error.or_at(&self.element.span))
    }

    fn items(self) -> Items<'n, 'a> {
        Items { parent: self, rest: self.element.list().unwrap_or_default().iter() }
    }

    fn entries(self, skips_nulls: bool) -> Result<Entries<'n, 'a>, Error> {
        if !self.element.is_map() && !self.element.is_null() {
            return Err(self.element.expected("a map of names and values"));
        }
        Ok(Entries { parent: self, rest: self.element.written_entries().iter(), current: None, skips_nulls })
    }
}

impl Error {
    fn or_at(mut self, span: &Span) -> Self {
        self.span.get_or_insert_with(|| span.clone());
        self
    }
}

impl de::Error for Error {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), span: None }
    }

    fn unknown_field(field: &str, valid: &'static [&'static str]) -> Self {
        Self::custom(unknown_name("field", field, valid))
    }

    fn unknown_variant(variant: &str, valid: &'static [&'static str]) -> Self {
        Self::custom(unknown_name("value", variant, valid))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format!("the field \"{field}\" is missing"))
    }
}

impl<'de> de::Deserializer<'de> for Decoder<'_, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.element.value {
            Value::Scalar(Scalar::Null, _) => visitor.visit_unit(),
            Value::Scalar(Scalar::Bool(truth), _) => visitor.visit_bool(*truth),
            Value::Scalar(Scalar::Integer(number), _) => visitor.visit_i64(*number),
            Value::Scalar(Scalar::Float(number), _) if number.fract() == 0.0 && number.abs() < 9e18 => {
                visitor.visit_i64(*number as i64)
            }
            Value::Scalar(Scalar::Float(number), _) => visitor.visit_f64(*number),
            Value::Scalar(Scalar::Text, text) => visitor.visit_str(text),
            Value::List(_) => visitor.visit_seq(self.items()),
            Value::Map(_) => visitor.visit_map(self.entries(false)?),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.element.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.element.value {
            Value::Scalar(..) => visitor.visit_str(self.element.text().unwrap_or_default()),
            _ => Err(self.element.expected("a string")),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_string(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.element.is_null() { visitor.visit_bool(false) } else { self.deserialize_any(visitor) }
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.element.value {
            Value::Scalar(Scalar::Integer(_) | Scalar::Float(_), _) => self.deserialize_any(visitor),
            _ => Err(self.element.expected("a whole number")),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.element.list().is_none() && !self.element.is_null() {
            return Err(self.element.expected("a list, such as [a, b]"));
        }
        visitor.visit_seq(self.items())
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self.entries(false)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_map(self.entries(self.drops_null_fields)?)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.element.text() {
            Some(text) if variants.contains(&text) => visitor.visit_enum(StrDeserializer::new(text)),
            Some(text) => Err(Error::at(&self.element.span, unknown_name(name, text, variants))),
            None => Err(self.element.expected(&format!("one of {}", variants.join(", ")))),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

struct Items<'n, 'a> {
    parent: Decoder<'n, 'a>,
    rest: std::slice::Iter<'n, Element<'a>>,
}

impl<'de> de::SeqAccess<'de> for Items<'_, '_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        self.rest.next().map(|element| Decoder { element, ..self.parent }.decode(seed)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}

struct Entries<'n, 'a> {
    parent: Decoder<'n, 'a>,
    skips_nulls: bool,
    rest: std::slice::Iter<'n, Entry<'a>>,
    current: Option<&'n Entry<'a>>,
}

impl<'de> de::MapAccess<'de> for Entries<'_, '_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        self.current = self.rest.find(|entry| !(entry.is_overridden || (self.skips_nulls && entry.value.is_null())));
        let key = |entry: &Entry<'_>| {
            seed.deserialize(StrDeserializer::<Error>::new(&entry.key)).map_err(|error| error.or_at(&entry.key_span))
        };
        self.current.map(key).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let entry = self.current.ok_or_else(|| <Error as de::Error>::custom("a value without a key"))?;
        Decoder { element: &entry.value, ..self.parent }.decode(seed)
    }
}
