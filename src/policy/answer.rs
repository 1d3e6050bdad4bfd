//! Yes, no, or unknown. A manifest does not show all that the webhook sees, and a guess must not pass for a fact.

/// What would have to be known. Of several, the first that a cluster can fill in is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Gap {
    NamespaceLabels,
    /// The device classes of the pod's claims.
    Claims,
    Namespace,
    Controller,
    /// What a patch or a bare list leaves out.
    RestOfPod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Answer {
    Yes,
    No,
    Unknown(Gap),
}

impl Answer {
    /// Yes if the condition holds. Otherwise no, unless a gap could hide that it does.
    pub fn unless_hidden(holds: bool, gap: Option<Gap>) -> Self {
        match (holds, gap) {
            (true, _) => Self::Yes,
            (false, Some(gap)) => Self::Unknown(gap),
            (false, None) => Self::No,
        }
    }

    #[must_use]
    pub fn and(self, other: impl FnOnce() -> Self) -> Self {
        if self == Self::No {
            return self;
        }
        match (self, other()) {
            (Self::Unknown(one), Self::Unknown(another)) => Self::Unknown(one.min(another)),
            (answer, Self::Yes) | (_, answer) => answer,
        }
    }

    pub fn any(answers: impl IntoIterator<Item = Self>) -> Self {
        let mut gap: Option<Gap> = None;
        for answer in answers {
            match answer {
                Self::Yes => return Self::Yes,
                Self::No => {}
                Self::Unknown(own) => gap = Some(gap.map_or(own, |earlier| earlier.min(own))),
            }
        }
        gap.map_or(Self::No, Self::Unknown)
    }

    pub fn gap(self) -> Option<Gap> {
        if let Self::Unknown(gap) = self { Some(gap) } else { None }
    }
}

impl From<bool> for Answer {
    fn from(holds: bool) -> Self {
        Self::unless_hidden(holds, None)
    }
}
