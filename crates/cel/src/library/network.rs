//! IP addresses and ranges.

use std::net::IpAddr;

use pintle_value::ip::{self, IpNet};

use super::{Function, function};
use crate::price::Price;
use crate::runtime::Val::{self, Bool, Cidr, Int, Ip, Str};
use crate::runtime::{EvalError, failure};

pub(super) static FUNCTIONS: &[Function] = &[
    function(
        "ip",
        "(string) ip",
        on!(_ => [Str(text)] => Ip(address(text)?)),
    )
    .costs(Price::Reads(0)),
    function(
        "isIP",
        "(string) bool",
        on!(_ => [Str(text)] => Bool(ip::parse_strict(text).is_ok())),
    )
    .costs(Price::Reads(0)),
    function(
        "ip.isCanonical",
        "(string) bool",
        on!(_ => [Str(text)] => Bool(address(text)?.to_string() == **text)),
    )
    .costs(Price::ReadsRepeatedly(2)),
    function(
        "family",
        "ip.() int",
        on!(_ => [Ip(ip)] => Int(if ip.is_ipv4() { 4 } else { 6 })),
    ),
    function(
        "isUnspecified",
        "ip.() bool",
        on!(_ => [Ip(ip)] => Bool(ip.is_unspecified())),
    ),
    function(
        "isLoopback",
        "ip.() bool",
        on!(_ => [Ip(ip)] => Bool(ip.is_loopback())),
    ),
    function(
        "isLinkLocalUnicast",
        "ip.() bool",
        on!(_ => [Ip(ip)] => Bool(is_link_local(*ip))),
    ),
    function(
        "isLinkLocalMulticast",
        "ip.() bool",
        on!(_ =>
            [Ip(IpAddr::V4(ip))] => Bool(matches!(ip.octets(), [224, 0, 0, _])),
            [Ip(IpAddr::V6(ip))] => Bool(ip.segments()[0] & 0xff0f == 0xff02),
        ),
    ),
    function(
        "isGlobalUnicast",
        "ip.() bool",
        on!(_ => [Ip(ip)] => Bool(is_global_unicast(*ip))),
    ),
    function(
        "cidr",
        "(string) cidr",
        on!(_ => [Str(text)] => Cidr(range(text)?)),
    )
    .costs(Price::Reads(0)),
    function(
        "isCIDR",
        "(string) bool",
        on!(_ => [Str(text)] => Bool(ip::parse_cidr_strict(text).is_ok())),
    )
    .costs(Price::Reads(0)),
    function(
        "containsIP",
        "cidr.(T) bool | ip string",
        on!(_ =>
            [Cidr(net), Ip(ip)] => Bool(net.contains(ip)),
            [Cidr(net), Str(text)] => Bool(net.contains(&address(text)?)),
        ),
    )
    .costs(Price::Contains(4)),
    function(
        "containsCIDR",
        "cidr.(T) bool | cidr string",
        on!(_ =>
            [Cidr(net), Cidr(other)] => Bool(net.contains(other)),
            [Cidr(net), Str(text)] => Bool(net.contains(&range(text)?)),
        ),
    )
    .costs(Price::Contains(7)),
    function("ip", "cidr.() ip", on!(_ => [Cidr(net)] => Ip(net.addr()))),
    function(
        "masked",
        "cidr.() cidr",
        on!(_ => [Cidr(net)] => Cidr(net.trunc())),
    ),
    function(
        "prefixLength",
        "cidr.() int",
        on!(_ => [Cidr(net)] => Int(net.prefix_len().into())),
    ),
    function(
        "string",
        "(T) string | ip cidr",
        on!(_ => [Ip(ip)] => Val::text(ip.to_string()), [Cidr(net)] => Val::text(net.to_string())),
    ),
];

fn address(text: &str) -> Result<IpAddr, EvalError> {
    ip::parse_strict(text)
        .map_err(|why| failure(format_args!("IP address {text:?} is invalid: {why}")))
}

fn range(text: &str) -> Result<IpNet, EvalError> {
    ip::parse_cidr_strict(text)
        .map_err(|why| failure(format_args!("network address {text:?} is invalid: {why}")))
}

fn is_link_local(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

/// Private addresses count as global, as they do in Go.
fn is_global_unicast(ip: IpAddr) -> bool {
    let broadcast = matches!(ip, IpAddr::V4(ip) if ip.is_broadcast());
    !(broadcast
        || ip.is_unspecified()
        || ip.is_loopback()
        || ip.is_multicast()
        || is_link_local(ip))
}
