//! `almacl db add` and `remove`, which edit the config file and keep its comments.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use almacl::config::stored::{self, ConfigFile};
use almacl::config::{self, Config, Setting};
use almacl::library::afocl;
use anyhow::{Context, Result, bail, ensure};
use bitstream_db::files::Visibility;
use bitstream_db::publish::Snapshot;
use bitstream_db::{Access, Location, files};
use clap::Args;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use super::place::{self, ReadArgs};

#[derive(Args)]
pub struct Add {
    #[command(flatten)]
    source: ReadArgs,
    /// Give it priority over the databases added before
    #[arg(long)]
    first: bool,
    /// Add it without asking whether it is there and has this key
    #[arg(long)]
    offline: bool,
}

#[derive(Args)]
pub struct Remove {
    /// The database's folder or URL
    db: String,
}

/// Edits the config file in force, or makes the user's own if there is none.
struct Editor {
    path: PathBuf,
    document: DocumentMut,
    /// Each database's place and its table, which has been taken out of `document`.
    databases: Vec<(Location, Table)>,
}

impl Add {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let ReadArgs { db, credentials, .. } = &self.source;
        // Settings that fail to load are ignored here, since this command may be what mends them.
        let known = credentials
            .access(db)
            .or_else(|_| credentials.apply_to(Access::new(place::locate(db)?)))?;
        let access = Access { key: self.source.public_key()?, ..known };
        let url = match &access.location {
            Location::Folder(folder) => path_text(folder)?,
            remote => {
                ensure!(
                    access.key.is_some(),
                    "the remote database {remote} needs its public key; give --key"
                );
                db.trim().to_owned()
            }
        };
        let mut editor = Editor::open()?;
        if !self.offline {
            check(&access)?;
        }
        let known = editor.databases.iter().position(|(location, _)| *location == access.location);
        let mut entry = known.map(|place| editor.databases.remove(place).1).unwrap_or_default();
        entry["url"] = value(url);
        if let Some(key) = access.key {
            entry["key"] = value(key.to_string());
        }
        if let Some(file) = &credentials.token_file {
            entry["token-file"] = value(path_text(&std::path::absolute(file)?)?);
        }
        if credentials.s3_instance_role {
            entry["s3-instance-role"] = value(true);
            entry.remove("s3-anonymous");
        }
        if credentials.s3_anonymous {
            entry["s3-anonymous"] = value(true);
            entry.remove("s3-instance-role");
        }
        let place = if self.first { 0 } else { known.unwrap_or(editor.databases.len()) };
        editor.databases.insert(place, (access.location, entry));
        editor.save(out)
    }
}

impl Remove {
    pub fn run(&self, out: &mut impl Write) -> Result<()> {
        let location = place::locate(&self.db)?;
        let mut editor = Editor::open()?;
        let removed = editor.databases.extract_if(.., |(known, _)| *known == location).count();
        ensure!(removed > 0, "{} does not list {location}", editor.path.display());
        editor.save(out)
    }
}

impl Editor {
    fn open() -> Result<Self> {
        let path = Config::find_file()
            .or_else(Config::users_file)
            .context("this user has no home folder; set ALMACL_CONFIG")?;
        if !stored::is_present(&path) {
            return Ok(Self {
                path,
                document: format!("version = {}\n", stored::VERSION).parse()?,
                databases: Vec::new(),
            });
        }
        let entries = ConfigFile::read(&path)?.databases;
        let mut document: DocumentMut = fs::read_to_string(&path)?.parse()?;
        let tables = document
            .remove("database")
            .and_then(|item| item.into_array_of_tables().ok())
            .unwrap_or_default();
        let mut databases = Vec::new();
        for (entry, table) in entries.into_iter().zip(tables) {
            let location = config::locate(Setting::from_file(&path, "url", entry.url))?;
            databases.push((location.value, table));
        }
        Ok(Self { path, document, databases })
    }

    fn save(mut self, out: &mut impl Write) -> Result<()> {
        ensure!(
            self.databases.len() <= config::MAX_DATABASES,
            "there can be at most {} databases",
            config::MAX_DATABASES
        );
        let mut locations = Vec::new();
        let mut tables = ArrayOfTables::new();
        for ((location, mut table), position) in self.databases.into_iter().zip(1..) {
            table.set_position(Some(position));
            tables.push(table);
            locations.push(location);
        }
        self.document["database"] = Item::ArrayOfTables(tables);

        let has_secret = locations.iter().any(Location::has_secret);
        let visibility = if has_secret { Visibility::Private } else { Visibility::Shared };
        // A config file is often a link into a folder of dotfiles, and the link should stay.
        let real_path = self.path.canonicalize().unwrap_or(self.path.clone());
        files::replace_as(&real_path, self.document.to_string().as_bytes(), visibility).context(
            "cannot change the config file; use sudo, or copy it to almacl/config.toml in your own config folder",
        )?;

        let path = self.path.display();
        let none = if locations.is_empty() { " none" } else { "" };
        writeln!(out, "Databases in {path}, in order of priority:{none}")?;
        for (location, rank) in locations.iter().zip(1..) {
            writeln!(out, "  {rank}. {location}")?;
        }
        if has_secret {
            writeln!(out, "A URL in that file holds a secret, so only its owner can read it.")?;
        }
        if env::var_os("ALMACL_DB").is_some_and(|value| !value.is_empty()) {
            log::warn!("ALMACL_DB is set, and replaces this list");
        }
        Ok(())
    }
}

/// Checks that the database is there, and that its key has signed it.
fn check(access: &Access) -> Result<()> {
    match &access.location {
        Location::Folder(folder)
            if access.key.is_none() && bitstream_db::afocl::is_layout_of(folder) =>
        {
            Ok(afocl::read(folder).map(drop)?)
        }
        Location::Folder(folder) if !folder.exists() => bail!(
            "there is no folder {}; a server's address starts with http:// or https://",
            folder.display()
        ),
        _ => Ok(Snapshot::open(access).map(drop)?),
    }
}

fn path_text(path: &Path) -> Result<String> {
    path.to_str()
        .map(str::to_owned)
        .with_context(|| format!("{} is not UTF-8, as a config file must be", path.display()))
}
