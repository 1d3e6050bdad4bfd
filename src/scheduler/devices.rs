//! The devices that drivers publish in ResourceSlices, their taints, and which of them a claim could get.
//!
//! The scheduler picks devices by CEL expressions, which are not evaluated here. A class is matched by its driver alone,
//! so the answer has every device that the claim could get, and perhaps more. Each type decodes from the whole object,
//! in every version of `resource.k8s.io` since 1.32.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::filters::attachments::Locality;
use crate::model::{DeviceRequest, NodeSelector, Operator, Requirement, Taint, Term, decode};

#[derive(Default)]
pub(crate) struct Devices {
    pub slices: BTreeMap<String, Slice>,
    pub classes: BTreeMap<String, DeviceClass>,
    pub taint_rules: BTreeMap<String, TaintRule>,
}

/// What the cluster has for one request.
#[derive(Default)]
pub(crate) struct Offer {
    /// The taints that it does not tolerate, on the devices that its class may cover.
    pub untolerated: BTreeSet<Taint>,
    /// The nodes that reach the other devices.
    node_names: BTreeSet<String>,
    terms: Vec<Term>,
    is_everywhere: bool,
}

impl Offer {
    pub fn is_empty(&self) -> bool {
        !self.is_everywhere && self.node_names.is_empty() && self.terms.is_empty()
    }

    pub fn into_locality(mut self) -> Locality {
        if self.is_everywhere {
            return Locality::default();
        }
        if !self.node_names.is_empty() {
            let values = self.node_names.into_iter().collect();
            let by_name = Requirement { key: "metadata.name".to_owned(), operator: Operator::In, values };
            self.terms.push(Term { match_expressions: Vec::new(), match_fields: vec![by_name] });
        }
        Locality { terms: Some(self.terms), zones: Vec::new() }
    }

    fn add(&mut self, place: &Place) {
        self.is_everywhere |= place.all_nodes == Some(true);
        self.node_names.extend(place.node_name.clone());
        for term in place.node_selector.iter().flat_map(|selector| &selector.terms) {
            if !self.terms.contains(term) {
                self.terms.push(term.clone());
            }
        }
    }
}

impl Devices {
    /// For a request, or for the alternatives of one, of which any will do.
    pub fn offer(&self, alternatives: &[DeviceRequest]) -> Offer {
        let mut offer = Offer::default();
        let mut newest = BTreeMap::new();
        for SliceSpec { driver, pool, .. } in self.slices.values().map(|slice| &slice.spec) {
            let generation = newest.entry((driver, &pool.name)).or_insert(pool.generation);
            *generation = pool.generation.max(*generation);
        }
        let current = self.slices.values().map(|slice| &slice.spec);
        let current = current.filter(|slice| newest[&(&slice.driver, &slice.pool.name)] == slice.pool.generation);
        for request in alternatives {
            let driver = self.driver_of(&request.device_class);
            for slice in current.clone().filter(|slice| driver.is_none_or(|driver| driver == slice.driver)) {
                for device in &slice.devices {
                    let details = device.basic.as_deref().unwrap_or(device);
                    let rules = self.taint_rules.values().filter_map(|rule| rule.taint_for(slice, device, request));
                    let mut taints: Vec<_> = details.taints.iter().chain(rules).filter_map(DeviceTaint::hard).collect();
                    taints.retain(|taint| !request.tolerations.iter().any(|own| own.tolerates(taint)));
                    if taints.is_empty() {
                        offer.add(&slice.place());
                        offer.add(&details.place());
                    }
                    offer.untolerated.extend(taints);
                }
            }
        }
        offer
    }

    /// `None` if that cannot be told. Drivers name their class after themselves, which serves where classes were not read.
    fn driver_of<'s>(&'s self, class: &'s str) -> Option<&'s str> {
        match self.classes.get(class) {
            Some(class) => class.spec.selectors.iter().find_map(|selector| driver_in(&selector.cel.expression)),
            None => self.slices.values().any(|slice| slice.spec.driver == class).then_some(class),
        }
    }
}

/// The driver that an expression of the usual form `device.driver == "NAME" && ...` asks for.
fn driver_in(expression: &str) -> Option<&str> {
    if expression.contains("||") || expression.contains('?') {
        return None;
    }
    let rest = expression.trim_start().strip_prefix("device.driver")?.trim_start().strip_prefix("==")?.trim_start();
    let (driver, rest) = rest.strip_prefix(['"', '\''])?.split_once(['"', '\''])?;
    (rest.trim().is_empty() || rest.trim_start().starts_with("&&")).then_some(driver)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Slice {
    spec: SliceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SliceSpec {
    driver: String,
    pool: DevicePool,
    node_name: Option<String>,
    node_selector: Option<NodeSelector>,
    all_nodes: Option<bool>,
    #[serde(deserialize_with = "decode::list")]
    devices: Vec<Device>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DevicePool {
    name: String,
    generation: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Device {
    name: String,
    #[serde(deserialize_with = "decode::list")]
    taints: Vec<DeviceTaint>,
    node_name: Option<String>,
    node_selector: Option<NodeSelector>,
    all_nodes: Option<bool>,
    /// `v1beta1` has all but the name here.
    basic: Option<Box<Device>>,
}

/// Which nodes reach a slice's devices or, if the slice does not say, one device.
struct Place<'a> {
    node_name: &'a Option<String>,
    node_selector: &'a Option<NodeSelector>,
    all_nodes: Option<bool>,
}

impl SliceSpec {
    fn place(&self) -> Place<'_> {
        Place { node_name: &self.node_name, node_selector: &self.node_selector, all_nodes: self.all_nodes }
    }
}

impl Device {
    fn place(&self) -> Place<'_> {
        Place { node_name: &self.node_name, node_selector: &self.node_selector, all_nodes: self.all_nodes }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeviceTaint {
    key: String,
    value: String,
    effect: String,
}

impl DeviceTaint {
    /// The effect `None`, and any that a later version adds, keeps no claim off.
    fn hard(&self) -> Option<Taint> {
        let taint = Taint::new(&self.key, &self.value, self.effect.parse().ok()?);
        taint.effect.is_hard().then_some(taint)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct TaintRule {
    spec: TaintRuleSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TaintRuleSpec {
    /// `None` selects no device, and an empty one all.
    device_selector: Option<TaintRuleSelector>,
    taint: DeviceTaint,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TaintRuleSelector {
    driver: Option<String>,
    pool: Option<String>,
    device: Option<String>,
    device_class_name: Option<String>,
    #[serde(deserialize_with = "decode::list")]
    selectors: Vec<IgnoredAny>,
}

impl TaintRule {
    /// Its taint, if it is sure to be on this device.
    fn taint_for(&self, slice: &SliceSpec, device: &Device, request: &DeviceRequest) -> Option<&DeviceTaint> {
        let selector = self.spec.device_selector.as_ref()?;
        let fields = [
            (&selector.driver, &slice.driver),
            (&selector.pool, &slice.pool.name),
            (&selector.device, &device.name),
            (&selector.device_class_name, &request.device_class),
        ];
        let is_met = fields.iter().all(|(wanted, actual)| wanted.as_ref().is_none_or(|wanted| wanted == *actual));
        (is_met && selector.selectors.is_empty()).then_some(&self.spec.taint)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct DeviceClass {
    spec: ClassSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClassSpec {
    #[serde(deserialize_with = "decode::list")]
    selectors: Vec<ClassSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClassSelector {
    cel: Cel,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cel {
    expression: String,
}
