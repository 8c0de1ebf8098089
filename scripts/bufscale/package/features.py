"""How the packaged server is configured: with every feature that Debian's has."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple, Sequence

from .. import packages, process
from ..build import BuildSpec


class _Feature(NamedTuple):
    flag: str  # for configure
    packages: str  # those that the build needs, separated by spaces
    tools: tuple[str, ...] = ()  # the distribution's own, whatever comes first on the PATH

    @property
    def undoing(self) -> str:
        name = self.flag.partition("=")[0]
        return name.replace("--with-", "--without-").replace("--enable-", "--disable-")


# Every build has ICU and libnuma besides.
_FEATURES = (
    _Feature("--with-ssl=openssl", "libssl-dev"),
    _Feature("--with-lz4", "liblz4-dev"),
    _Feature("--with-zstd", "libzstd-dev"),
    _Feature("--with-libxml", "libxml2-dev"),
    _Feature("--with-libxslt", "libxslt1-dev"),
    _Feature("--with-liburing", "liburing-dev"),
    _Feature("--with-pam", "libpam0g-dev"),
    _Feature("--with-ldap", "libldap-dev"),
    _Feature("--with-gssapi", "libkrb5-dev"),
    _Feature("--with-libcurl", "libcurl4-openssl-dev"),
    _Feature("--with-uuid=e2fs", "uuid-dev"),
    _Feature("--with-systemd", "libsystemd-dev"),
    _Feature("--with-selinux", "libselinux1-dev"),
    _Feature("--with-llvm", "llvm-dev clang g++",
             ("LLVM_CONFIG=/usr/bin/llvm-config", "CLANG=/usr/bin/clang")),
    _Feature("--with-perl", "libperl-dev", ("PERL=/usr/bin/perl",)),
    _Feature("--with-python", "python3-dev", ("PYTHON=/usr/bin/python3",)),
    _Feature("--with-tcl", "tcl-dev", ("TCLSH=/usr/bin/tclsh",)),
    _Feature("--enable-dtrace", "systemtap-sdt-dev"),
    _Feature("--enable-nls", "gettext"),
)
_OTHER_FLAGS = ("--enable-debug", "--with-system-tzdata=/usr/share/zoneinfo",
                "--sysconfdir=/etc/postgresql-common",  # pg_service.conf and krb5.keytab
                "CPPFLAGS=-D_FORTIFY_SOURCE=2", "LDFLAGS=-Wl,-z,relro,-z,now")
_PATCHES = ("socket-directory.patch", "distribution-files.patch", "updates.patch")


def _kept(flags: Sequence[str]) -> list[_Feature]:
    return [feature for feature in _FEATURES if feature.undoing not in flags]


def _installed(name: str) -> packages.Need:
    """A package, or another that provides its name."""
    return packages.Need(
        name, lambda: process.succeeds(["dpkg-checkbuilddeps", "-I", "-d", name, "/dev/null"]),
        name, name)


def needs(flags: Sequence[str] = ()) -> list[packages.Need]:
    """What this build needs beyond any other, unless `flags` turn the feature off."""
    return [_installed(name) for feature in _kept(flags) for name in feature.packages.split()]


def spec(source: Path | None = None, flags: Sequence[str] = ()) -> BuildSpec:
    """The package's build. `flags` are the user's, for configure, and come last."""
    ours = [word for feature in _kept(flags) for word in (feature.flag, *feature.tools)]
    # configure refuses --without-ssl and the like, so such a flag and ours cancel out here.
    theirs = [flag for flag in flags if flag not in {feature.undoing for feature in _FEATURES}]
    return BuildSpec(name="package", source=source, cflags=("-fstack-protector-strong",),
                     aligned=False, libnuma="--without-libnuma" not in flags,
                     configure_flags=(*ours, *_OTHER_FLAGS, *theirs),
                     extra_patches=[Path(__file__).with_name(name) for name in _PATCHES])
