//! The address ranges of Pods or Services.

use std::fmt;
use std::str::FromStr;

use ipnet::IpNet;

use super::{InvalidValue, invalid, stored_as_text};

/// One range, or one of each IP family. The first is the primary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subnets {
    primary: IpNet,
    secondary: Option<IpNet>,
}

impl Subnets {
    pub fn primary(&self) -> IpNet {
        self.primary
    }

    pub fn iter(&self) -> impl Iterator<Item = IpNet> + use<> {
        std::iter::once(self.primary).chain(self.secondary)
    }
}

impl From<IpNet> for Subnets {
    fn from(primary: IpNet) -> Self {
        Self { primary, secondary: None }
    }
}

impl FromStr for Subnets {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |range: &str| {
            let range = range.trim();
            range.parse().map_err(|_| {
                invalid!("{range:?} is not a range such as 10.244.0.0/16 or fd00:10::/56")
            })
        };
        let ranges: Vec<IpNet> = text.split(',').map(parse).collect::<Result<_, _>>()?;
        match ranges[..] {
            [primary] => Ok(primary.into()),
            [primary, secondary] if primary.addr().is_ipv4() != secondary.addr().is_ipv4() => {
                Ok(Self { primary, secondary: Some(secondary) })
            }
            _ => Err(invalid!("give one range, or for dual stack one IPv4 and one IPv6 range")),
        }
    }
}

impl fmt::Display for Subnets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.primary)?;
        self.secondary.map_or(Ok(()), |range| write!(f, ",{range}"))
    }
}

stored_as_text!(Subnets, to_string, {"type": "string", "format": "subnets"});
