//! The attributes that a file mentions, and where each one's values come from.

use std::{collections::HashMap, ops::Index};

use crate::attributes::{Form, Kind, Name};

/// An attribute's place in the [`Catalog`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct AttributeId(u32);

#[derive(Debug)]
pub(crate) struct Attribute {
    pub(crate) name: Name,
    /// The first origin that yields a value is taken.
    pub(crate) origins: Vec<Origin>,
    /// The spellings that its values may come in, and so those that its patterns need.
    pub(crate) forms: Vec<Form>,
    pub(crate) expense: Expense,
    /// Its value depends on which rule asks, because it comes from that rule's path pattern.
    pub(crate) per_rule: bool,
}

#[derive(Debug)]
pub(crate) enum Origin {
    Given(Name, Form),
    Route,
    Param,
}

/// Cheap attributes are tested first, so that dear ones are read only where they matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Expense {
    Slight,
    Signature,
    Body,
}

#[derive(Debug)]
pub(crate) struct Catalog {
    attributes: Vec<Attribute>,
    ids: HashMap<String, AttributeId>,
}

impl AttributeId {
    pub(crate) const IP: Self = Self(0);
    pub(crate) const PATH: Self = Self(1);
    pub(crate) const METHOD: Self = Self(2);
    pub(crate) const PATH_AS_SENT: Self = Self(3);
}

impl Catalog {
    pub(crate) fn new() -> Self {
        let mut catalog = Self { attributes: Vec::new(), ids: HashMap::new() };
        for name in ["ip", "path", "method"] {
            catalog.id(Name::new(name));
        }
        catalog.attributes.push(Attribute::given(Name::new("path"), Form::PathAsSent));
        catalog
    }

    /// Adds the attribute if this is its first mention.
    pub(crate) fn id(&mut self, name: Name) -> AttributeId {
        self.find(name.as_str()).unwrap_or_else(|| self.add(Attribute::named(name)))
    }

    pub(crate) fn find(&self, name: &str) -> Option<AttributeId> {
        self.ids.get(name).copied()
    }

    pub(crate) fn add(&mut self, attribute: Attribute) -> AttributeId {
        let id = AttributeId(self.attributes.len() as u32);
        self.ids.insert(attribute.name.to_string(), id);
        self.attributes.push(attribute);
        id
    }
}

impl Index<AttributeId> for Catalog {
    type Output = Attribute;

    #[inline]
    fn index(&self, id: AttributeId) -> &Attribute {
        &self.attributes[id.0 as usize]
    }
}

impl Attribute {
    fn given(name: Name, form: Form) -> Self {
        let origins = vec![Origin::Given(name.clone(), form.clone())];
        Self { name, origins, forms: vec![form], expense: Expense::Slight, per_rule: false }
    }

    /// What a caller gives under the name itself comes first, then what the name stands for.
    fn named(name: Name) -> Self {
        let mut attribute = Self::given(name.clone(), Form::of(&name));
        let field = name.field().into();
        attribute.origins.extend(match name.kind() {
            Kind::Query => Some(Origin::Given(Name::new("path"), Form::Query(field))),
            Kind::Cookie => Some(Origin::Given(Name::new("header.cookie"), Form::Cookie(field))),
            Kind::Route => Some(Origin::Route),
            Kind::Param => Some(Origin::Param),
            _ => None,
        });
        attribute.per_rule = matches!(name.kind(), Kind::Route | Kind::Param);
        attribute.expense = match name.kind() {
            Kind::Body => Expense::Body,
            Kind::Jwt => Expense::Signature,
            _ => Expense::Slight,
        };
        attribute
    }
}
