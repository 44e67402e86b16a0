"""What the cluster's catalogs offer: which package, channel and example resource to install."""

import json
from dataclasses import dataclass

from gpunodes.cluster.installs import GPU, Install, Product, release_of
from gpunodes.cluster.olm import catalogs_down, connection_state, subscribed_query
from gpunodes.core import queries
from gpunodes.core.codes import Code
from gpunodes.core.findings import Finding, finding
from gpunodes.core.objects import Obj, Version, dig, dig_list, dig_map, dig_text, dotted, name_of, ref, version_in
from gpunodes.core.queries import Query
from gpunodes.core.snapshot import View
from gpunodes.core.stages import Stage
from gpunodes.core.text import some
from gpunodes.health.operators.install import kubernetes_version
from gpunodes.rules.stack import operator_support


@dataclass(frozen=True)
class Offer:
    """The newest version of a package in one channel of one catalog."""

    catalog: str
    catalog_namespace: str
    channel: str
    csv: str
    version: Version
    description: Obj
    default_channel: str  # the package's


def package_query(product: Product) -> Query:
    """The list call for the product's package in every catalog."""
    # Package names are not unique across catalogs, so a GET could answer from any of them.
    return queries.named(queries.PACKAGE, product.packages[0], "openshift-marketplace")


def example_in(annotations: Obj, kind: str) -> Obj | None:
    """The example resource of this kind in a CSV's annotations."""
    try:
        examples = json.loads(annotations.get("alm-examples") or "[]")
    except ValueError:
        return None
    if not isinstance(examples, list):
        return None
    return next((example for example in examples if dig(example, "kind") == kind), None)


def find_offer(
    view: View, product: Product, catalog: str | None, channel: str | None
) -> tuple[Offer | None, list[Finding]]:
    """The best offer of the product, in the catalog and channel if they are given, and what to say about it."""
    package = product.packages[0]
    statuses = [dig_map(manifest, "status") for manifest in view.need(package_query(product))]
    if silent := _silent_catalog(view, product, catalog, statuses):
        return None, [silent]
    if not statuses:
        return None, [_not_offered(product)]
    named = [status for status in statuses if status.get("catalogSource") == catalog]
    if catalog and not named and product is GPU:
        return None, [_not_in_catalog(package, catalog, statuses)]
    return _choose_channel(view, product, _preferred(product, named or statuses), channel)


def subscribed_offers(view: View, install: Install) -> tuple[dict[str, Offer], str, Finding | None]:
    """What the Subscription's catalog offers by channel, and the channel that it follows; or why it offers none."""
    spec = dig_map(install.subscription, "spec")
    package, catalog = dig_text(spec, "name"), dig_text(spec, "source")
    manifests = view.need(subscribed_query(install.subscription))
    for status in (dig_map(manifest, "status") for manifest in manifests):
        if status.get("catalogSource") == catalog:
            return _offers(status), dig_text(spec, "channel") or dig_text(status, "defaultChannel"), None
    gone = finding(Code.PACKAGE_MISSING, f"Catalog {catalog} no longer offers {package}.")
    return {}, "", _silent_catalog(view, install.product, catalog, []) or gone


def _stage_of(product: Product) -> Stage:
    return Stage.OPERATOR if product is GPU else Stage.NFD


def _not_offered(product: Product) -> Finding:
    message = f"No catalog offers the package {product.packages[0]}."
    fix = (
        f"Enable or mirror the {product.catalog} catalog (on OKD that takes a Red Hat pull secret), "
        "or install it with Helm."
    )
    if product is GPU:
        fix += " To stop at NFD's label, as the OKD manual does, add --until nfd."
    return finding(Code.PACKAGE_MISSING, message, fix=fix, stage=_stage_of(product))


def _not_in_catalog(package: str, catalog: str, statuses: list[Obj]) -> Finding:
    catalogs = [dig_text(status, "catalogSource") for status in statuses]
    fix = f"Use --catalog with one of: {some(catalogs, 8)}"
    return finding(Code.PACKAGE_MISSING, f"Catalog {catalog} does not offer {package}.", fix=fix)


def _preferred(product: Product, statuses: list[Obj]) -> Obj:
    """The package in the product's usual catalog, or else in another, a community one last."""

    def rank(status: Obj) -> tuple[bool, bool, str]:
        catalog = dig_text(status, "catalogSource")
        return catalog != product.catalog, "community" in catalog, catalog

    return min(statuses, key=rank)


def _choose_channel(
    view: View, product: Product, status: Obj, channel: str | None
) -> tuple[Offer | None, list[Finding]]:
    """The offer in the given channel; without one, in the default channel unless that does not fit the cluster."""
    offers = _offers(status)
    chosen = offers.get(channel or dig_text(status, "defaultChannel"))
    if not chosen and not channel:
        chosen = next(iter(offers.values()), None)
    if not chosen:
        message = f"Package {product.packages[0]} has no channel{f' {channel}' if channel else ''}."
        return None, [finding(Code.PACKAGE_MISSING, message, fix=f"Use --channel with one of: {some(offers, 12)}")]
    trouble = _version_trouble(view, product, chosen)
    if not trouble:
        return chosen, []
    if trouble.is_error and not channel:
        better = _newest_fitting(view, product, list(offers.values()))
        if better:
            return better, [finding(Code.MENDED, f"{trouble.message} Using channel {better.channel} instead.")]
    return chosen, [trouble]


def _newest_fitting(view: View, product: Product, offers: list[Offer]) -> Offer | None:
    fitting = [offer for offer in offers if not _version_trouble(view, product, offer)]
    return max(fitting, key=lambda offer: (offer.version, offer.channel != "stable"), default=None)


def _silent_catalog(view: View, product: Product, catalog: str | None, statuses: list[Obj]) -> Finding | None:
    """The packages of a catalog that is down vanish. That is no reason to take a namesake from another catalog."""
    offering = {status.get("catalogSource") for status in statuses}
    if (catalog or product.catalog) in offering or (product is not GPU and product.catalog in offering):
        return None
    suspects = _suspects(view, product, catalog, offered_elsewhere=bool(statuses))
    if not suspects:
        return None
    return finding(
        Code.CATALOG_UNHEALTHY,
        f"Catalog {name_of(suspects[0])} is down, so the package {product.packages[0]} cannot be had from it.",
        ref("CatalogSource", suspects[0]),
        evidence=f"lastObservedState: {connection_state(suspects[0])}",
        stage=_stage_of(product),
    )


def _suspects(view: View, product: Product, catalog: str | None, offered_elsewhere: bool) -> list[Obj]:
    """The CatalogSources that are down and may hold the package."""
    down = catalogs_down(view)
    expected = [candidate for candidate in down if name_of(candidate) in (catalog, product.catalog)]
    usual_is_there = product.catalog in map(name_of, view.peek(queries.CATALOGS))
    if expected or offered_elsewhere or usual_is_there:
        return expected
    return down  # a mirror has a name of its own


def _offers(status: Obj) -> dict[str, Offer]:
    return {dig_text(entry, "name"): _offer(status, entry) for entry in dig_list(status, "channels")}


def _offer(status: Obj, channel: Obj) -> Offer:
    description, csv = dig_map(channel, "currentCSVDesc"), dig_text(channel, "currentCSV")
    version = version_in(csv) or version_in(dig_text(description, "version"))
    return Offer(
        dig_text(status, "catalogSource"),
        dig_text(status, "catalogSourceNamespace"),
        dig_text(channel, "name"),
        csv,
        version,
        description,
        dig_text(status, "defaultChannel"),
    )


def _version_trouble(view: View, product: Product, offer: Offer) -> Finding | None:
    """Why the offer does not fit this cluster's version, if it does not."""
    least = version_in(dig_text(offer.description, "minKubeVersion"))
    release = release_of(view)
    kubernetes: Version
    if not least:
        kubernetes = ()
    elif release[:1] == (4,):  # OpenShift 4.N is Kubernetes 1.(N+13), which saves asking
        kubernetes = (1, release[1] + 13)
    else:
        kubernetes = kubernetes_version(view)[:2]
    if () < kubernetes < least[:2]:
        return finding(
            Code.OPERATOR_VERSION,
            f"{offer.csv} needs Kubernetes {dotted(least)}; this cluster has {dotted(kubernetes)}.",
        )
    return operator_support(offer.version, release) if product is GPU else None
