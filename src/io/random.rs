//! Random bytes, fit for keys.

use anyhow::{Context, Result};

pub fn bytes<const COUNT: usize>() -> Result<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    aws_lc_rs::rand::fill(&mut bytes).ok().context("the system gave no random numbers")?;
    Ok(bytes)
}
