//! Where a rules file and its companions hold credentials, so that a stored copy can do without.

use std::collections::BTreeMap;

use super::{table, yaml::Node};
use crate::{
    attributes::{Form, Name},
    rules::error::{Place, Remark},
};

#[derive(Default)]
pub(in crate::rules) struct Credentials {
    token_secret: Option<Place>,
    /// Each use of each table, by the table's name.
    tables: BTreeMap<String, Vec<LookUp>>,
}

struct LookUp {
    column: String,
    forms: Vec<Form>,
    by_credential: bool,
    at: Place,
}

impl Credentials {
    #[cfg(feature = "jwt")]
    pub(super) fn note_secret(&mut self, node: &Node) {
        self.token_secret = Some(node.at);
    }

    pub(super) fn note_table(
        &mut self,
        node: &Node,
        column: &Name,
        forms: &[Form],
        by_credential: bool,
    ) -> Result<(), Remark> {
        let look_up = LookUp {
            column: column.to_string(),
            forms: forms.to_vec(),
            by_credential,
            at: node.at,
        };
        self.tables.entry(node.text()?.to_owned()).or_default().push(look_up);
        Ok(())
    }

    pub(in crate::rules) fn remove_from(
        &self,
        files: &mut BTreeMap<String, Vec<u8>>,
    ) -> Result<(), Remark> {
        if let Some(at) = self.token_secret {
            let remark = at.remark("this secret would be copied to the store");
            return Err(remark.help("give it to each instance with `secret_env`"));
        }
        for (name, csv) in files {
            let uses = self.tables.get(name).map_or(&[][..], Vec::as_slice);
            let Some(secret) = uses.iter().find(|look_up| look_up.by_credential) else { continue };
            if let Some(other) = uses.iter().find(|other| other.forms != secret.forms) {
                let remark = other.at.remark(format_args!(
                    "{name} is stored as digests, which cannot serve two kinds of attribute"
                ));
                return Err(remark.help("give this attribute a table of its own"));
            }
            *csv = table::with_digests(csv, &secret.column, &secret.forms)
                .map_err(|why| secret.at.remark(why))?;
        }
        Ok(())
    }
}
