"""Views as Snowplow's enriched TSV, each followed by its heartbeats. A record has about 1.4 kB, as real ones do."""

from datetime import UTC, datetime

from nextread.events.presets import SNOWPLOW

HEARTBEATS = 5
_CONTEXTS = (
    '{"schema":"iglu:com.snowplowanalytics.snowplow/contexts/jsonschema/1-0-0","data":[{"schema":"%s","data":%s}]}'
)
_FIELDS = {
    **dict.fromkeys(
        ("etl_tstamp", "collector_tstamp", "dvce_created_tstamp", "dvce_sent_tstamp", "derived_tstamp"), "{time}"
    ),
    **dict.fromkeys(("domain_userid", "network_userid", "domain_sessionid"), "{reader:0>36}"),
    **dict.fromkeys(("event", "event_name"), "EVENT"),
    **dict.fromkeys(("event_id", "event_fingerprint"), "{reader:0>12}-{ts}-BEAT"),
    **dict.fromkeys(("br_viewwidth", "br_viewheight", "dvce_screenwidth", "dvce_screenheight", "doc_height"), "1280"),
    "app_id": "{site}",
    "platform": "web",
    "v_tracker": "js-3.24.0",
    "v_collector": "ssc-3.2.0-kafka",
    "v_etl": "snowplow-enrich-kafka-5.0.0",
    "user_ipaddress": "192.0.2.1",
    "geo_country": "BR",
    "geo_region": "{region}",
    "geo_timezone": "America/Sao_Paulo",
    "page_url": "https://www.daily.example/news/2017/10/story-{article}.html",
    "page_urlscheme": "https",
    "page_urlhost": "www.daily.example",
    "page_urlpath": "/news/2017/10/story-{article}.html",
    "page_title": "{title}",
    "page_referrer": "https://www.referrer{referrer}.example/",
    "useragent": "Mozilla/5.0 (Linux; Android {os}; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/12{device}.0.0.0",
    "br_lang": "pt-BR",
    "contexts": "{contexts}",
    "derived_contexts": "{derived_contexts}",
    "event_vendor": "com.snowplowanalytics.snowplow",
    "event_format": "jsonschema",
    "event_version": "1-0-0",
}
_ROW = "\t".join(_FIELDS.get(name, "") for name in SNOWPLOW.columns)
_PAGE = _CONTEXTS % ("iglu:com.snowplowanalytics.snowplow/web_page/jsonschema/1-0-0", '{"id":"%036d"}')
_NO_ROBOT = _CONTEXTS % (
    "iglu:com.iab.snowplow/spiders_and_robots/jsonschema/1-0-0",
    '{"category":"BROWSER","primaryImpact":"NONE","reason":"PASSED_ALL","spiderOrRobot":false}',
)


def records_of(view):
    time = datetime.fromtimestamp(view["ts"] / 1000, UTC).isoformat(" ", "milliseconds").removesuffix("+00:00")
    title = f"Notícia {view['article']} do dia | Daily"
    row = _ROW.format(**view, time=time, title=title, contexts=_PAGE % view["ts"], derived_contexts=_NO_ROBOT).encode()
    heartbeat = row.replace(b"EVENT", b"page_ping")
    beats = (heartbeat.replace(b"BEAT", b"%09d" % beat) for beat in range(HEARTBEATS))
    return [row.replace(b"EVENT", b"page_view"), *beats]
