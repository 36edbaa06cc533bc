//! The built-in fixed blocks, from the lists in `fixed/`. No policy, flag or answer lifts one.
//!
//! A line is a domain, which covers the names below it too. `!name` takes one of those out again.

use std::sync::LazyLock;

use foldhash::HashMap;

use crate::entry::{Basis, BasisKind};
use crate::host::Host;

pub(crate) struct BlockList {
    name: &'static str,
    /// A noun phrase for one of its sites, for messages.
    pub(crate) kind: &'static str,
    text: &'static str,
}

static LISTS: [BlockList; 6] = [
    BlockList {
        name: "ai-chat",
        kind: "an AI chat app",
        text: include_str!("../fixed/ai-chat.txt"),
    },
    BlockList { name: "banks", kind: "a bank", text: include_str!("../fixed/banks.txt") },
    BlockList { name: "brokers", kind: "a broker", text: include_str!("../fixed/brokers.txt") },
    BlockList {
        name: "crypto-exchanges",
        kind: "a crypto exchange",
        text: include_str!("../fixed/crypto-exchanges.txt"),
    },
    BlockList {
        name: "password-managers",
        kind: "a password manager",
        text: include_str!("../fixed/password-managers.txt"),
    },
    BlockList {
        name: "payments",
        kind: "a payment account",
        text: include_str!("../fixed/payments.txt"),
    },
];

/// The list that blocks each domain, or `None` for an exception.
static DOMAINS: LazyLock<HashMap<&str, Option<&BlockList>>> = LazyLock::new(|| {
    let rows = LISTS.iter().flat_map(|list| list.lines().map(move |line| (line, list)));
    rows.map(|(line, list)| line.strip_prefix('!').map_or((line, Some(list)), |name| (name, None)))
        .collect()
});

pub(crate) fn built_in_block(host: &Host) -> Option<(&'static BlockList, Basis)> {
    let (domain, list) = host.domains().find_map(|name| DOMAINS.get_key_value(name))?;
    list.map(|list| {
        (list, Basis { kind: BasisKind::BuiltIn { list: list.name, domain }, within: false })
    })
}

impl BlockList {
    fn lines(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_canonical_unique_and_has_an_effect() {
        let lines: Vec<_> = LISTS.iter().flat_map(BlockList::lines).collect();
        assert_eq!(lines.len(), DOMAINS.len(), "a domain is listed twice");
        for line in lines {
            let name = line.trim_start_matches('!');
            assert_eq!(Host::parse(name).unwrap().name(), Some(name));
            let parent = name.split_once('.').map(|(_, parent)| Host::parse(parent).unwrap());
            let blocked_anyway = parent.is_some_and(|parent| built_in_block(&parent).is_some());
            assert_eq!(blocked_anyway, line.starts_with('!'), "{line} has no effect");
        }
    }
}
