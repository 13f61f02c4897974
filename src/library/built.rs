//! The folder in which `almacl synthesize` leaves an image for the driver.
//!
//! Each of the image's files is named by its SHA-256 digest. `image.json` is written last, and has the
//! format's version and the image's entry, as an index would list it.

use std::path::Path;

use bitstream_db::files::{self, FileError};
use bitstream_db::{BitstreamEntry, Digest, MAX_IMAGE_SIZE};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const DESCRIPTION: &str = "image.json";

#[derive(Serialize, Deserialize)]
struct Description {
    version: u32,
    image: BitstreamEntry<Digest>,
}

pub fn write(folder: &Path, image: BitstreamEntry<Vec<u8>>) -> Result<(), FileError> {
    let image = image.map_files(|content| {
        let digest = Digest::of(&content);
        files::replace(&folder.join(digest.to_string()), &content).map(|()| digest)
    })?;
    let description = serde_json::json!(Description { version: VERSION, image });
    files::replace(&folder.join(DESCRIPTION), description.to_string().as_bytes())
}

/// Returns `None` unless the folder has a whole image in this format, with every file undamaged.
pub(crate) fn read(folder: &Path) -> Option<BitstreamEntry<Vec<u8>>> {
    let read_file = |name: &str| files::read_whole(&folder.join(name), MAX_IMAGE_SIZE).ok();
    let description: Description = serde_json::from_slice(&read_file(DESCRIPTION)?).ok()?;
    if description.version != VERSION {
        return None;
    }
    let read_verified = |digest: Digest| {
        read_file(&digest.to_string()).filter(|content| Digest::of(content) == digest).ok_or(())
    };
    description.image.map_files(read_verified).ok()
}
