//! The pods of one file, for a command that takes each as it is written, as `explain -f` does.

use std::ops::ControlFlow;

use serde::de::DeserializeOwned;

use super::{Destination, Manifest, Piece, PodForm, Surroundings, read};
use crate::field_path::FieldPath;
use crate::model::{Controller, Pod};
use crate::yaml::{Element, Error, Source, SourceError};

/// A pod or a pod template, and the object that holds it.
pub struct WrittenPod<T> {
    pub kind: String,
    pub name: String,
    /// That of the pod, if the file tells.
    pub namespace: Option<String>,
    pub form: PodForm,
    pub controller: Controller,
    pub is_controller_guessed: bool,
    /// From the object to the pod.
    pub path: FieldPath,
    pub pod: Pod,
    /// The pod's spec once more, for a caller that needs other fields of it.
    pub spec_as: T,
}

/// Fails at the first pod that the API server would not read as it is meant.
pub fn written_pods<T: DeserializeOwned + Default + Send>(source: &Source) -> Result<Vec<WrittenPod<T>>, SourceError> {
    let visit = |piece: &Piece| {
        let mut pods = Vec::new();
        let outcome = piece.documents()?.try_for_each(|root| {
            piece.manifests(&root?).into_iter().try_for_each(|manifest| add_pods(piece, &manifest?, &mut pods))
        });
        Ok(outcome.map(|()| pods).map_err(|error| piece.source.locate(error)))
    };
    let mut pieces = Vec::new();
    read(&source.name, source.text.as_bytes(), visit, |pods| {
        pieces.push(pods);
        ControlFlow::Continue(())
    })?;
    Ok(pieces.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

fn add_pods<T: DeserializeOwned + Default>(
    piece: &Piece,
    manifest: &Manifest<'_, '_>,
    pods: &mut Vec<WrittenPod<T>>,
) -> Result<(), Error> {
    for subject in Surroundings::none(&piece.source.text).in_object(manifest, &Destination::default())?.pods {
        if let Some(flaw) = subject.flaws.first() {
            let path = subject.site.path_from_object(&flaw.path);
            return Err(Error::at(&flaw.span, format!("{path} {} {}", flaw.problem, flaw.fix)));
        }
        if subject.form != PodForm::Tolerations {
            let pod =
                subject.site.path.steps().iter().try_fold(&subject.site.root, |element, step| element.child(step));
            let spec_as =
                pod.and_then(|pod| pod.get("spec")).map(Element::decode_object).transpose()?.unwrap_or_default();
            pods.push(WrittenPod {
                kind: manifest.kind.to_owned(),
                name: manifest.name().to_owned(),
                namespace: subject.namespace.name().map(str::to_owned),
                form: subject.form,
                controller: subject.controller,
                is_controller_guessed: subject.is_controller_guessed,
                path: subject.site.path_from_object(&subject.site.path),
                pod: subject.pod,
                spec_as,
            });
        }
    }
    Ok(())
}
