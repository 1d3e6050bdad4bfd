//! A certificate for trying the webhook on one's own machine.

use std::io::Write;
use std::path::{Path, PathBuf};

use time::{Duration, OffsetDateTime};

use super::{Error, Identity, issue};

const VALIDITY: Duration = Duration::days(365);

/// The files of a certificate for localhost, and of the CA that signed it. The CA's key is not kept.
pub struct DevelopmentPair {
    pub ca: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl DevelopmentPair {
    /// Reuses the pair in `folder` while it is good, and makes a new one otherwise.
    pub fn ensure(folder: &Path) -> Result<Self, Error> {
        let pair =
            Self { ca: folder.join("dev-ca.crt"), certificate: folder.join("dev.crt"), key: folder.join("dev.key") };
        let now = OffsetDateTime::now_utc();
        let existing =
            || Identity::from_pem(&std::fs::read(&pair.certificate).ok()?, &std::fs::read(&pair.key).ok()?).ok();
        if pair.ca.exists() && existing().is_some_and(|identity| identity.expires - now > VALIDITY / 12) {
            return Ok(pair);
        }
        let authority = issue::authority(now, VALIDITY)?;
        let serving = issue::serving(&authority, &["localhost", "127.0.0.1", "::1"].map(String::from), now, VALIDITY)?;
        std::fs::create_dir_all(folder).map_err(Error::file(folder))?;
        let ignore_file = folder.join(".gitignore");
        if !ignore_file.exists() {
            write_private(&ignore_file, "dev*\n")?;
        }
        write_private(&pair.ca, &authority.certificate)?;
        write_private(&pair.certificate, &serving.certificate)?;
        write_private(&pair.key, &serving.key)?;
        Ok(pair)
    }
}

/// A temporary file is born with mode 0600, and keeps it when renamed.
fn write_private(path: &Path, content: &str) -> Result<(), Error> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(content.as_bytes())?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(Error::file(path))
}
