//! An archive that is encrypted with age. `age --decrypt` gives the plain one.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use age::{Decryptor, Encryptor, IdentityFile};
use anyhow::{Context, Result, bail};

use crate::config::Recipient;
use crate::io::host::Host;
use crate::report::error::{Code, Failure};

/// Where the plain archive is meanwhile, in a file without a name. A backup's disk never has it.
pub const SCRATCH_DIRECTORY: &str = "/var/tmp";
const START: &[u8] = b"age-encryption.org/";

pub fn scratch_file(host: &Host) -> Result<File> {
    host.scratch_file_beside(&Path::new(SCRATCH_DIRECTORY).join("archive"))
}

pub fn encrypt(mut plain: File, recipients: &[Recipient], out: &mut File) -> Result<()> {
    let keys = recipients.iter().map(Recipient::key).collect::<Result<Vec<_>, _>>()?;
    let encryptor = Encryptor::with_recipients(keys.iter().map(Box::as_ref))?;
    let mut writer = encryptor.wrap_output(BufWriter::new(out))?;
    plain.rewind()?;
    io::copy(&mut BufReader::new(plain), &mut writer)?;
    Ok(writer.finish()?.flush()?)
}

/// `file` itself, unless it is encrypted. `identities` is the text of age's key file.
pub fn decrypt(
    host: &Host,
    (mut file, name): (File, &Path),
    identities: Option<&[u8]>,
) -> Result<File> {
    let (name, mut start) = (name.display(), Vec::new());
    (&file).take(START.len() as u64).read_to_end(&mut start)?;
    file.rewind()?;
    let identities = match (start == START, identities) {
        (false, None) => return Ok(file),
        (false, Some(_)) => {
            host.events().warn(
                "flag-not-used",
                format!("--identity has no effect, since {name} is not encrypted"),
            );
            return Ok(file);
        }
        (true, None) => bail!(
            Failure::new(Code::Usage, format!("{name} is encrypted"))
                .next_step("name the file of an age key with --identity")
        ),
        (true, Some(text)) => IdentityFile::from_buffer(text)
            .map_err(|error| Failure::new(Code::Usage, format!("--identity: {error}")))?
            .into_identities()?,
    };
    let refusal = |error: &dyn std::fmt::Display| {
        Failure::new(Code::Preflight, format!("cannot decrypt {name}: {error}"))
            .next_step("use the key of one of its recipients, or another copy; nothing was changed")
    };
    crate::etcd::require_space(host, file.metadata()?.len(), Path::new(SCRATCH_DIRECTORY))?;
    let opened = Decryptor::new_buffered(BufReader::new(file))
        .and_then(|it| it.decrypt(identities.iter().map(|it| &**it as _)));
    let mut plain = scratch_file(host).context("cannot decrypt the archive")?;
    io::copy(&mut opened.map_err(|error| refusal(&error))?, &mut plain)
        .map_err(|error| refusal(&error))?;
    Ok(plain)
}

#[cfg(test)]
mod tests {
    use age::secrecy::ExposeSecret;

    use super::*;
    use crate::report::events::Recorder;

    #[test]
    fn only_a_recipients_key_opens_an_undamaged_file() {
        let (host, [own, other]) =
            (Host::new(&Recorder::start().0), [(); 2].map(|()| age::pq::Identity::generate()));
        let (mut plain, mut sealed) =
            (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        plain.write_all(b"content").unwrap();
        encrypt(plain, &[own.to_public().to_string().parse().unwrap()], &mut sealed).unwrap();
        let open = |identity: Option<&age::pq::Identity>| {
            let (mut file, text) = (
                sealed.try_clone()?,
                identity.map(|it| format!("# key\r\n{}\r\n", it.to_string().expose_secret())),
            );
            file.rewind()?;
            let mut file =
                decrypt(&host, (file, Path::new("f")), text.as_deref().map(str::as_bytes))?;
            file.rewind()?;
            anyhow::Ok(io::read_to_string(file)?)
        };
        assert_eq!(open(Some(&own)).unwrap(), "content");
        assert!(open(Some(&other)).is_err() && open(None).is_err());
        sealed.set_len(sealed.metadata().unwrap().len() - 1).unwrap();
        assert!(open(Some(&own)).is_err());
    }
}
