//! Closed addresses, and what opens them. Nothing here touches a network.

use hb_policy::{Machine, Policy};

use crate::{Case, assert_outcomes, case, policy};

const OPEN: &str = "default = 'read-only'";
const ALL_OPENED: &str =
    "default = 'read-only'\n[[private]]\nsite = 'a.test'\naddresses = ['0.0.0.0/0', '::/0']";

const CLOSED: &str = "10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.254
    172.16.0.0 172.31.255.255 192.0.0.0 192.0.0.8 192.0.0.11 192.0.0.170 192.0.2.1 192.88.99.1
    192.168.0.1 198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 240.0.0.1
    ::1 ::8.8.8.8 ::ffff:10.0.0.1 ::ffff:0:808:808 64:ff9b::a00:1 64:ff9b:1::808:808 100::1 1fff::1
    2001:0:808:808::f7f7:f7f7 2001:1::4 2001:2::1 2001:10::1 2001:1ff::1 2001:db8::1
    2002:808:808::1 3fff::1 3fff:fff::1 4000::1 5f00::1 fc00::1 fdff::1 fec0::1";
const SEALED: &str = "0.0.0.0 0.1.2.3 169.254.0.1 169.254.169.254 224.0.0.1 239.255.255.255
    255.255.255.255 100.100.100.200 168.63.129.16 192.0.0.192 100.96.0.96
    fd00:42::42 fd00:c1::a9fe:a9fe fd00:100::100:200 fd00:a9fe:a9fe::1
    :: fe80::1 febf::1 ff02::1 ff0e::1 fd00:ec2::254 fd00:ec2::23 fd20:ce::254
    ::ffff:169.254.169.254 ::ffff:0.0.0.0 64:ff9b::a9fe:a9fe ::169.254.169.254
    2002:a9fe:a9fe::1 2001:0:808:808::5601:5601 64:ff9b:1::a9fe:a9fe";
const PUBLIC: &str = "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255
    128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.0.9 192.0.0.10 192.0.1.0
    192.31.196.1 192.52.193.1 192.175.48.1 198.17.255.255 198.20.0.0 223.255.255.255
    ::ffff:8.8.8.8 64:ff9b::808:808 2000::1 2001:1::1 2001:1::2 2001:1::3 2001:3::1 2001:4:112::1
    2001:20::1 2001:30::1 2001:200::1 2003::1 2606:4700::1111 2620:4f:8000::1 3fff:1000::1";

fn resolving_to(policy: &Policy, addresses: &[&str]) -> &'static str {
    Case { addresses, ..case("GET https://a.test/") }.outcome(policy)
}

#[test]
fn special_ranges_are_closed_to_their_edges_and_no_further() {
    let (shut, opened) = (policy(OPEN), policy(ALL_OPENED));
    for (list, when_shut, when_opened) in [
        (PUBLIC, "allow", "allow"),
        (CLOSED, "private-address", "allow"),
        (SEALED, "private-address", "private-address"),
    ] {
        for address in list.split_whitespace() {
            assert_eq!(resolving_to(&shut, &[address]), when_shut, "{address}");
            assert_eq!(resolving_to(&opened, &[address]), when_opened, "{address}, opened");
            let host = if address.contains(':') { format!("[{address}]") } else { address.into() };
            assert_eq!(case(&format!("GET http://{host}/")).outcome(&shut), when_shut, "{host}");
        }
    }
}

#[test]
fn odd_spellings_of_ipv4_are_judged_as_that_address() {
    for host in ["2130706433", "0x7f000001", "0x7f.1", "0177.0.0.1", "127.1", "127.0.0.1.", "①②⑦.1"]
    {
        let explained = case(&format!("GET http://{host}/")).explain(&policy(OPEN));
        assert_eq!(explained.host.unwrap(), "127.0.0.1");
        assert_eq!(explained.reason.unwrap().code(), "private-address");
    }
}

#[test]
fn one_closed_address_refuses_the_name() {
    assert_eq!(resolving_to(&policy(OPEN), &["8.8.8.8", "10.0.0.1"]), "private-address");
}

#[test]
fn private_opens_those_addresses_for_that_site_and_keeps_its_tier() {
    let policy = policy(
        "read_only = ['a.test', 'a.test:8443', 'b.test']
        [[private]]\nsite = 'a.test:443'\naddresses = ['10.20.0.0/16']
        [[private]]\nsite = 'unlisted.test'\naddresses = ['::ffff:10.20.0.1']",
    );
    for (line, address, expected) in [
        ("GET https://a.test/", "10.20.3.4", "allow"),
        ("GET https://a.test/", "::ffff:10.20.3.4", "allow"),
        ("POST https://a.test/", "10.20.3.4", "hold"),
        ("GET https://a.test/", "10.21.0.1", "private-address"),
        ("GET https://a.test:8443/", "10.20.3.4", "private-address"),
        ("GET http://a.test/", "10.20.3.4", "private-address"),
        ("GET https://b.test/", "10.20.3.4", "private-address"),
        ("GET https://www.a.test/", "10.20.3.4", "private-address"),
        ("GET https://unlisted.test/", "10.20.0.1", "ask"),
    ] {
        let case = Case { addresses: &[address], ..case(line) };
        assert_eq!(case.outcome(&policy), expected, "{line} at {address}");
    }
}

#[test]
fn listing_localhost_or_an_address_with_a_port_opens_just_that() {
    let text = "writable = ['localhost:3000', '10.0.0.5:8080', '10.0.0.6', 'localhost', '169.254.169.254:80']";
    assert_outcomes(
        text,
        &[
            ("POST http://localhost:3000/", "allow"),
            ("GET http://localhost:3001/", "private-address"),
            ("GET http://localhost/", "private-address"),
            ("GET http://app.localhost:3000/", "private-address"),
            ("GET http://127.0.0.1:3000/", "private-address"),
            ("POST http://10.0.0.5:8080/", "allow"),
            ("GET http://10.0.0.5/", "private-address"),
            ("GET http://10.0.0.6/", "private-address"),
            ("GET http://169.254.169.254/", "private-address"),
        ],
    );
    let elsewhere = Case { addresses: &["127.0.0.2"], ..case("GET http://localhost:3000/") };
    assert_eq!(elsewhere.outcome(&policy(text)), "private-address");
    assert_eq!(policy(text).loopback_ports(crate::now()), [3000]);
}

#[test]
fn the_machines_own_address_is_closed_and_the_proxys_port_cannot_be_opened() {
    let mut machine = Machine::default();
    machine.addresses.push("8.8.8.8".parse().unwrap());
    let outcome = |text, address, machine: &Machine| {
        let machine = machine.clone();
        Case { addresses: &[address], machine, ..case("GET https://a.test/") }
            .outcome(&policy(text))
    };
    assert_eq!(outcome(OPEN, "::ffff:8.8.8.8", &machine), "private-address");
    assert_eq!(outcome(ALL_OPENED, "8.8.8.8", &machine), "allow");
    machine.proxy_ports.push(443);
    assert_eq!(outcome(ALL_OPENED, "8.8.8.8", &machine), "private-address");
    assert_eq!(outcome(ALL_OPENED, "127.0.0.1", &machine), "private-address");
    assert_eq!(outcome(ALL_OPENED, "8.8.4.4", &machine), "allow");
}

#[test]
fn a_refusal_names_the_range_and_the_way_to_open_it_but_not_the_address() {
    let case = Case { addresses: &["198.18.0.7"], ..case("GET https://a.test/") };
    let explained = case.explain(&policy(OPEN));
    assert!(explained.cause.contains("198.18.0.0/15") && explained.cause.contains("VPN"));
    assert!(!format!("{explained:?}").contains("198.18.0.7"));
    assert!(explained.next.unwrap().contains("[[private]]"));
}

#[test]
fn of_several_reasons_the_earliest_is_given() {
    let blocked = policy("default = 'blocked'\nblocked = ['a.test']");
    assert_eq!(resolving_to(&blocked, &["10.0.0.1"]), "blocked-site");
    assert_eq!(resolving_to(&policy("default = 'blocked'"), &["10.0.0.1"]), "private-address");
    assert_eq!(case("TRACE http://10.0.0.1/").outcome(&blocked), "private-address");
    assert_eq!(case("TRACE http://b.test/").outcome(&blocked), "unlisted-site");
}

#[test]
fn network_that_the_machine_is_attached_to_is_closed_though_it_is_public() {
    let mut machine = Machine::default();
    machine.networks.extend(
        ["8.8.8.1/24", "2600:1:2:3::1/64"].map(|text| text.parse::<ipnet::IpNet>().unwrap()),
    );
    let outcome = |text, address| {
        Case { addresses: &[address], machine: machine.clone(), ..case("GET https://a.test/") }
            .outcome(&policy(text))
    };
    assert_eq!(outcome(OPEN, "::ffff:8.8.8.8"), "private-address");
    assert_eq!(outcome(OPEN, "2600:1:2:3::fe"), "private-address");
    assert_eq!(outcome(OPEN, "2600:1:2:4::fe"), "allow");
    assert_eq!(outcome(ALL_OPENED, "8.8.8.8"), "allow");
}
