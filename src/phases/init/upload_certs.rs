//! The `upload-certs` phase.

use anyhow::Result;

use super::Init;
use crate::cluster::shared_certificates;
use crate::node::record::Record;
use crate::workflow::{Context, Phase};

pub fn phase() -> Phase<Init> {
    let about = "Store the CAs in the cluster, encrypted, for two hours";
    Phase::new("upload-certs", about, run).unless(|context| {
        (!context.input.options.upload_certs).then_some("--upload-certs was not given")
    })
}

async fn run(context: &Context<Init>) -> Result<()> {
    let (host, api, config) = (&context.host, context.cluster().await?, &context.input.config);
    let configured = config.init.certificate_key.clone();
    context.check_alone(|checks| checks.certificate_key(configured.as_ref()))?;
    let current = match configured.clone().or(Record::load(host)?.certificate_key) {
        Some(key) if shared_certificates::is_current(host, api, &config.cluster, &key).await? => {
            Some(key)
        }
        _ => None,
    };
    // Run alone, the phase is asked for two more hours. The key stays, for joins under way.
    let keeps_upload = current.is_some() && context.selection.is_whole();
    let key = current.or(configured).map_or_else(shared_certificates::generate_key, Ok)?;
    if keeps_upload {
        context.events.step("kept the uploaded certificates");
    } else {
        shared_certificates::upload(host, api, &config.cluster, &key).await?;
        context.events.step("uploaded the certificates, for two hours");
    }
    context.save_secret(|record| record.certificate_key = Some(key.clone()))?;
    if context.shows_certificate_key() {
        context.result().certificate_key = Some(key.reveal());
        // Scripts take the last line, or the one after these words.
        context.events.output(format!("[upload-certs] Using certificate key:\n{}", key.reveal()));
    }
    context.input.certificate_key.replace(Some(key));
    Ok(())
}
