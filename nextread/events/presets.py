"""The trackers that nextread knows, each as a mapping that a user could have written."""

from collections.abc import Iterable

from msgspec.structs import astuple, replace

from nextread.config.formats import Conditions, Mapping, Value
from nextread.events.table import EMPTY_OBJECT

NATIVE = Mapping(
    site="site",
    reader="reader",
    article="article",
    ts="ts",
    id="id",
    list="list",
    items="items",
    goal="name",
    url="url",
    title="title",
    category="category",
    device="device",
    os="os",
    region="region",
    referrer="referrer",
    user_agent="user_agent",
    clicks=({"list": "*"},),
    shown=({"type": "shown"},),
    goals=({"type": "goal"},),
    refused=({"consent": False},),
    allowed=({"consent": True},),
    identified=({"identified": True},),
)
NATIVE_FIELDS = (*(value for value in astuple(NATIVE) if isinstance(value, str)), "consent", "identified")

# `session_id` and `session_size` tell the future, so nothing reads them. The native names are what `feed` sends.
G1 = Mapping(
    reader=("user_id", "reader"),
    placeholders=(),
    article=("click_article_id", "article"),
    ts=("click_timestamp", "ts"),
    device=("click_deviceGroup", "device"),
    os=("click_os", "os"),
    region=("click_region", "region"),
    referrer=("click_referrer_type", "referrer"),
)

# Publishers name their own consent categories. These are the usual names of those that cover recommendations.
_PURPOSES = ("analytic*", "statistic*", "performance*", "personali?ation*", "C0002")

_SNOWPLOW_COLUMNS = """
    app_id platform etl_tstamp collector_tstamp dvce_created_tstamp event event_id txn_id name_tracker v_tracker
    v_collector v_etl user_id user_ipaddress user_fingerprint domain_userid domain_sessionidx network_userid
    geo_country geo_region geo_city geo_zipcode geo_latitude geo_longitude geo_region_name ip_isp ip_organization
    ip_domain ip_netspeed page_url page_title page_referrer page_urlscheme page_urlhost page_urlport page_urlpath
    page_urlquery page_urlfragment refr_urlscheme refr_urlhost refr_urlport refr_urlpath refr_urlquery
    refr_urlfragment refr_medium refr_source refr_term mkt_medium mkt_source mkt_term mkt_content mkt_campaign
    contexts se_category se_action se_label se_property se_value unstruct_event tr_orderid tr_affiliation tr_total
    tr_tax tr_shipping tr_city tr_state tr_country ti_orderid ti_sku ti_name ti_category ti_price ti_quantity
    pp_xoffset_min pp_xoffset_max pp_yoffset_min pp_yoffset_max useragent br_name br_family br_version br_type
    br_renderengine br_lang br_features_pdf br_features_flash br_features_java br_features_director
    br_features_quicktime br_features_realplayer br_features_windowsmedia br_features_gears br_features_silverlight
    br_cookies br_colordepth br_viewwidth br_viewheight os_name os_family os_manufacturer os_timezone dvce_type
    dvce_ismobile dvce_screenwidth dvce_screenheight doc_charset doc_width doc_height tr_currency tr_total_base
    tr_tax_base tr_shipping_base ti_currency ti_price_base base_currency geo_timezone mkt_clickid mkt_network
    etl_tags dvce_sent_tstamp refr_domain_userid refr_device_tstamp derived_contexts domain_sessionid derived_tstamp
    event_vendor event_name event_format event_version event_fingerprint true_tstamp
"""


def _entity(column: str, vendor: str, name: str, field: str, snake_case: str, versions: int = 1) -> tuple[str, ...]:
    """A field of a Snowplow entity: in the TSV's JSON, in the JSON form, and as BigQuery and Databricks name it."""
    flat = f"contexts_{vendor.replace('.', '_')}_{name}_1"
    nested = f"{column}.data[schema=iglu:{vendor}/{name}/*].data.{field}"
    by_version = (f"{flat}_0_{version}.{snake_case}" for version in range(versions))
    return tuple(dict.fromkeys((nested, f"{flat}.{field}", f"{flat}.{snake_case}", *by_version)))


def _consent_preferences(choice: str | tuple[str, ...], scopes: tuple[str, ...] = ()) -> Conditions:
    flat = "unstruct_event_com_snowplowanalytics_snowplow_consent_preferences_1"
    places = [
        ("unstruct_event.data.data.eventType", "unstruct_event.data.data.consentScopes"),
        *((f"{column}.eventType", f"{column}.consentScopes") for column in (flat, f"{flat}_0_0")),
        *((f"{column}.event_type", f"{column}.consent_scopes") for column in (flat, f"{flat}_0_0")),
    ]
    return tuple(
        {"event_name": "consent_preferences", kind: choice, **({scope: scopes} if scopes else {})}
        for kind, scope in places
    )


def _any_of(paths: Iterable[str], value: Value) -> Conditions:
    return tuple({path: value} for path in paths)


_DEVICE_CLASS = _entity("derived_contexts", "nl.basjes", "yauaa_context", "deviceClass", "device_class", versions=6)
_AGENT_CLASS = _entity("derived_contexts", "nl.basjes", "yauaa_context", "agentClass", "agent_class", versions=6)
_DETECTED = _entity("derived_contexts", "com.snowplowanalytics.snowplow", "bot_detection", "bot", "bot", versions=2)
_SPIDER = _entity("derived_contexts", "com.iab.snowplow", "spiders_and_robots", "spiderOrRobot", "spider_or_robot")
_BASIS = _entity("contexts", "com.snowplowanalytics.snowplow", "gdpr", "basisForProcessing", "basis_for_processing")

SNOWPLOW = Mapping(
    columns=tuple(_SNOWPLOW_COLUMNS.split()),
    views=({"event": "page_view"}, {"event_name": ("page_view", "screen_view")}),
    screens=({"event_name": "screen_view"},),
    shown=({"event": "struct", "se_action": "nr_shown"},),
    goals=({"event": "struct", "se_action": "nr_goal"},),
    list="se_label",
    items="se_property",
    goal="se_label",
    site="app_id",
    site_from_host=True,
    reader="domain_userid",  # never network_userid, which anonymous tracking keeps
    url="page_url",
    clicked=(
        "unstruct_event.data.data.targetUrl",
        "unstruct_event_com_snowplowanalytics_snowplow_link_click_1.targetUrl",
        "unstruct_event_com_snowplowanalytics_snowplow_link_click_1.target_url",
        "unstruct_event_com_snowplowanalytics_snowplow_link_click_1_0_1.target_url",
    ),
    ts=("derived_tstamp", "collector_tstamp"),
    id="event_id",
    title="page_title",
    device=_DEVICE_CLASS,
    region=("geo_region", "geo_country"),
    referrer="page_referrer",
    user_agent="useragent",
    bots=_any_of(_SPIDER + _DETECTED, True) + _any_of(_DEVICE_CLASS + _AGENT_CLASS, "Robot*"),
    consent_events=({"event_name": ("consent_preferences", "consent_granted", "consent_withdrawn")},),
    refused=(
        {"event_name": "consent_withdrawn"},
        *_consent_preferences(("deny_all", "withdrawn", "expired")),
        *_consent_preferences("allow_selected", tuple(f"!{name}" for name in _PURPOSES)),
    ),
    allowed=(
        {"event_name": "consent_granted"},
        *_consent_preferences(("allow_all", "allow_selected")),
        *_any_of(_BASIS, "consent"),
    ),
)

_CATEGORIES = "context.consent.categoryPreferences"
_CHOSEN = [f"{_CATEGORIES}.{name}" for name in _PURPOSES]
# A warehouse's `pages` table has a page's properties as columns, so any `type` is one of them. `tracks` has `event`.
_NO_OTHER_CALL = ("", "!track", "!identify", "!group", "!alias")
_PAGES_ROW: Conditions = tuple(
    {"type": _NO_OTHER_CALL, "url": "*", "event": "", time: "*"} for time in ("timestamp", "receivedAt")
)

SEGMENT = Mapping(
    views=({"type": ("page", "screen")}, *_PAGES_ROW),
    screens=({"type": "screen"},),
    site_from_host=True,
    reader=("anonymousId", "userId"),
    url=("properties.url", "url", "context.page.url"),
    landing_url=("context.page.url", "properties.search", "search"),
    clicked="properties.url",
    shown=({"event": "nr_shown"},),
    goals=({"event": "nr_goal"},),
    list="properties.nr_list",
    items="properties.nr_items",
    goal=("properties.nr_goal", "event"),
    ts=("timestamp", "receivedAt"),
    received="receivedAt",
    id=("messageId", "id"),
    title=("properties.title", "title", "context.page.title"),
    category=("category", "properties.category"),
    region="context.timezone",
    referrer=("properties.referrer", "referrer", "context.page.referrer"),
    user_agent="context.userAgent",
    consent_events=({"event": "Segment Consent Preference*"},),
    refused=({_CATEGORIES: EMPTY_OBJECT}, {f"{_CATEGORIES}.*": "!true"}, *_any_of(_CHOSEN, False)),
    allowed=_any_of(_CHOSEN, True),
)

_ALLOWED_IDS, _DENIED_IDS = (f"context.consentManagement.{name}ConsentIds" for name in ("allowed", "denied"))

RUDDERSTACK = replace(
    SEGMENT,
    consent_events=({"event": "Consent Management Interaction"},),
    refused=(
        {_DENIED_IDS: _PURPOSES},
        {_DENIED_IDS: "*", _ALLOWED_IDS: ("", "!*")},
        {"context.trulyAnonymousTracking": True},
    ),
    allowed=({_ALLOWED_IDS: _PURPOSES},),
)


def _parameter(name: str) -> tuple[str, str]:
    """In the export itself, and in a table that a query has flattened."""
    return f"event_params[key={name}].value.string_value", name


GA4 = Mapping(
    views=({"event_name": "page_view"}, {"event_name": "", "page_location": "*"}),
    site_from_host=True,
    reader="user_pseudo_id",
    url=_parameter("page_location"),
    clicked=_parameter("link_url"),
    shown=({"event_name": "nr_shown"},),
    goals=({"event_name": "nr_goal"},),
    list=_parameter("nr_list"),
    items=_parameter("nr_items"),
    goal=(*_parameter("nr_goal"), "event_name"),
    ts="event_timestamp",
    sequence="batch_event_index",
    id_parts=(
        *("user_pseudo_id", "stream_id", "event_name", "event_timestamp", *_parameter("page_location")),
        *(*_parameter("nr_list"), *_parameter("nr_goal")),  # a page may report several blocks at one time
    ),
    title=_parameter("page_title"),
    category=_parameter("content_group"),
    device="device.category",
    os="device.operating_system",
    region=("geo.region", "geo.country"),
    referrer=_parameter("page_referrer"),
    refused=({"privacy_info.analytics_storage": False},),
    allowed=({"privacy_info.analytics_storage": True},),
)

PARSELY = Mapping(
    views=({"action": "pageview"},),
    bots=({"ua_browser": "Googlebot"},),
    not_articles=({"metadata_page_type": ("index", "frontpage", "sectionpage")},),
    site="apikey",
    site_from_host=True,
    reader="visitor_site_id",
    url=("metadata_canonical_url", "url", "url_clean"),  # url_clean has lost a parameter that is the id
    landing_url="url",
    ts=("timestamp_info_nginx_ms", "ts_action"),
    id="event_id",
    title="metadata_title",
    category="metadata_section",
    device="ua_devicetype",
    region=("ip_subdivision", "ip_country"),
    referrer="referrer",
    user_agent="user_agent",
)

# `plista.py` makes an object of each line, with the line's own time as `logged`.
PLISTA = Mapping(
    views=({"type": ("impression", "impression_empty")},),
    clicks=({"type": "click"}, {"event_type": "click"}),
    not_articles=({"context.simple.25": ("", "0")},),
    site="context.simple.27",
    reader="context.simple.57",
    article="context.simple.25",
    clicked="recs.ints.3[0]",
    ts=("timestamp", "logged"),
    time_zone="Europe/Berlin",
    category="context.lists.11[0]",
    device="context.simple.47",
    os="context.simple.6",
    region="context.simple.7",
    referrer="context.simple.44",
)

PRESETS = {
    "native": NATIVE,
    "g1": G1,
    "snowplow": SNOWPLOW,
    "segment": SEGMENT,
    "rudderstack": RUDDERSTACK,
    "ga4": GA4,
    "parsely": PARSELY,
    "plista": PLISTA,
}
