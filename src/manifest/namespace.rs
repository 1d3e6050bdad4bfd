//! The namespace that an object's pods will run in, which need not be the object's own.

use super::Manifest;
use super::kinds::{KindTrait, facts_about};
use crate::model::names::is_dns_label;
use crate::yaml::Element;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PodNamespace {
    Stated(String),
    /// Left to whoever applies the object, as with `kubectl apply -n`.
    #[default]
    Unstated,
    /// Decided by something that is not among the inputs.
    Unknown,
    /// The object serves the pods of any, as a cluster-scoped one does.
    ClusterScoped,
}

impl PodNamespace {
    /// A placeholder such as `${NAMESPACE}` tells nothing.
    pub(super) fn written(name: &str) -> Self {
        if is_dns_label(name) { Self::Stated(name.to_owned()) } else { Self::Unknown }
    }

    /// What an object with these facts says of its pods, apart from its own namespace. `None` leaves them in that.
    pub(super) fn redirected(object: &Element<'_>, facts: &[KindTrait]) -> Option<Self> {
        let field = |path: &str| {
            let value = path.split('.').try_fold(object, Element::get)?.text()?;
            (!value.is_empty()).then(|| Self::written(value))
        };
        if facts.iter().any(|fact| matches!(fact, KindTrait::NamedConfig(..))) {
            return None;
        }
        facts.iter().find_map(|fact| match fact {
            KindTrait::ClusterScoped | KindTrait::ForAnyNamespace => Some(Self::ClusterScoped),
            KindTrait::PodsRunIn(path) => field(path).or(Some(Self::Unknown)),
            KindTrait::PodsRunInOwnOr(path) => field(path),
            // The release that reads these may install anywhere.
            KindTrait::ValuesByKey(_) => Some(Self::Unknown),
            _ => None,
        })
    }

    /// The same for an object that has yet to be searched.
    pub fn of_own_kind(object: &Manifest<'_, '_>) -> Option<Self> {
        Self::redirected(object.element, &facts_about(object.group, object.kind, object.name()))
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Stated(name) => Some(name),
            _ => None,
        }
    }
}
