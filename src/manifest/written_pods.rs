//! The pods of one file, for a command that takes each as it is written, as `explain -f` does.

use std::ops::ControlFlow;

use super::{Destination, Manifest, Piece, PodForm, Surroundings, read};
use crate::field_path::FieldPath;
use crate::model::{Controller, Pod};
use crate::yaml::{Error, Source, SourceError};

/// A pod or a pod template, and the object that holds it.
pub struct WrittenPod {
    pub kind: String,
    pub name: String,
    /// That of the pod, if the file tells.
    pub namespace: Option<String>,
    pub form: PodForm,
    pub controller: Controller,
    /// From the object to the pod.
    pub path: FieldPath,
    pub pod: Pod,
}

/// Fails at the first pod that the API server would not read as it is meant.
pub fn written_pods(source: &Source) -> Result<Vec<WrittenPod>, SourceError> {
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

fn add_pods(piece: &Piece, manifest: &Manifest<'_, '_>, pods: &mut Vec<WrittenPod>) -> Result<(), Error> {
    for subject in Surroundings::none(&piece.source.text).in_object(manifest, &Destination::default())?.pods {
        if let Some(flaw) = subject.flaws.first() {
            let path = subject.site.path_from_object(&flaw.path);
            return Err(Error::at(&flaw.span, format!("{path} {} {}", flaw.problem, flaw.fix)));
        }
        if subject.form != PodForm::Tolerations {
            pods.push(WrittenPod {
                kind: manifest.kind.to_owned(),
                name: manifest.name().to_owned(),
                namespace: subject.namespace.name().map(str::to_owned),
                form: subject.form,
                controller: subject.controller,
                path: subject.site.path_from_object(&subject.site.path),
                pod: subject.pod,
            });
        }
    }
    Ok(())
}
