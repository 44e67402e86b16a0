"""What the catalogs do offer, when a Subscription asks for something else."""

from gpunodes.cluster.installs import Install
from gpunodes.cluster.olm import subscribed_query
from gpunodes.core import queries
from gpunodes.core.objects import Obj, dig_list, dig_map, dig_text
from gpunodes.core.remedies import Caution, MergePatch, Remedy
from gpunodes.core.snapshot import View
from gpunodes.core.text import some


def what_is_offered(view: View, install: Install, subscription: Obj, said: str) -> tuple[str, Remedy] | None:
    """A sentence on what is wrong with the Subscription, and its correction. `said` is OLM's complaint."""
    if "no operators found" not in said:
        return None
    spec = dig_map(subscription, "spec")
    package = dig_text(spec, "name")
    everywhere = queries.named(queries.PACKAGE, package, "openshift-marketplace")
    lists = dict.fromkeys([everywhere, subscribed_query(subscription)])  # usually one and the same
    manifests = [manifest for query in lists for manifest in view.peek(query)]
    offers = [dig_map(manifest, "status") for manifest in manifests]
    if not offers:
        return None
    own = [offer for offer in offers if offer.get("catalogSource") == spec.get("source")]
    usual = [offer for offer in offers if offer.get("catalogSource") == install.product.catalog]
    offer = (own or usual or offers)[0]
    channels = [dig_text(channel, "name") for channel in dig_list(offer, "channels")]

    wrong: list[str] = []
    patch: Obj = {}
    if not own:
        wrong.append(f"Catalog {spec.get('source')} has no package {package}, but {offer.get('catalogSource')} has.")
        patch |= {"source": offer.get("catalogSource"), "sourceNamespace": offer.get("catalogSourceNamespace")}
    if spec.get("channel") and spec["channel"] not in channels and offer.get("defaultChannel"):
        wrong.append(f"There is no channel {spec['channel']}; the catalog has {some(channels, 20)}.")
        patch["channel"] = offer["defaultChannel"]
    if spec.get("startingCSV") and (patch or spec["startingCSV"] in said):
        wrong.append(f"Its startingCSV, {spec['startingCSV']}, cannot be had there.")
        patch["startingCSV"] = None
    if not patch:
        return None
    caution = None
    if install.csv or dig_text(subscription, "status", "installedCSV"):
        caution = Caution.APPROVES_UPGRADE
    elif not own and not usual:  # code from a catalog that nobody chose
        caution = Caution.WEAKENS_SECURITY
    return " ".join(wrong), Remedy.of(MergePatch("Subscription", subscription, {"spec": patch}), caution=caution)
