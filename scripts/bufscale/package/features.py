"""How the packaged server is configured: as Debian's is, wherever a cluster can rely on that."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from .. import packages
from ..build import BuildSpec

# Each flag, with a header that it needs and that header's package. Every build has ICU and libnuma.
_LIBRARIES = (
    ("--with-ssl=openssl", "openssl/ssl.h", "libssl-dev"),
    ("--with-lz4", "lz4.h", "liblz4-dev"),
    ("--with-zstd", "zstd.h", "libzstd-dev"),
    ("--with-libxml", "libxml2/libxml/xmlexports.h", "libxml2-dev"),
    ("--with-libxslt", "libxslt/xsltexports.h", "libxslt1-dev"),
    ("--with-liburing", "liburing.h", "liburing-dev"),
    ("--with-pam", "security/pam_appl.h", "libpam0g-dev"),
    ("--with-ldap", "ldap.h", "libldap2-dev"),
    ("--with-gssapi", "gssapi/gssapi.h", "libkrb5-dev"),
    ("--with-uuid=e2fs", "uuid/uuid.h", "uuid-dev"),
    ("--with-systemd", "systemd/sd-daemon.h", "libsystemd-dev"),
    ("--with-selinux", "selinux/selinux.h", "libselinux1-dev"),
)
_OTHER_FLAGS = ("--enable-nls", "--with-system-tzdata=/usr/share/zoneinfo",
                "--sysconfdir=/etc/postgresql-common",  # pg_service.conf and krb5.keytab
                "CPPFLAGS=-D_FORTIFY_SOURCE=2", "LDFLAGS=-Wl,-z,relro,-z,now")


def _undoing(flag: str) -> str:
    return flag.partition("=")[0].replace("--with-", "--without-")


def needs(flags: Sequence[str] = ()) -> list[packages.Need]:
    """What this build needs beyond any other, unless `flags` turn the feature off."""
    wanted = [packages.header(header, package, package) for flag, header, package in _LIBRARIES
              if _undoing(flag) not in flags]
    return wanted + ([] if "--disable-nls" in flags else [packages.program("msgfmt", "gettext")])


def spec(source: Path | None = None, flags: Sequence[str] = ()) -> BuildSpec:
    """The package's build. `flags` are the user's, for configure, and come last."""
    # configure refuses --without-ssl and the like, so such a flag and ours cancel out here.
    ours = {_undoing(flag): flag for flag, _, _ in _LIBRARIES}
    kept = [flag for undoing, flag in ours.items() if undoing not in flags]
    theirs = [flag for flag in flags if flag not in ours]
    return BuildSpec(name="package", source=source, cflags=("-fstack-protector-strong",),
                     libnuma="--without-libnuma" not in flags,
                     configure_flags=(*kept, *_OTHER_FLAGS, *theirs),
                     extra_patches=(Path(__file__).with_name("socket-directory.patch"),))
