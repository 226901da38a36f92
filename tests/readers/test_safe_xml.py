import zipfile

import openpyxl
import pytest

from mmtopics import InputError
from mmtopics.readers import safe_xml, workbook


@pytest.mark.parametrize("encode", [str, str.encode, lambda text: text.encode("utf-16")])
@pytest.mark.parametrize(
    "text",
    [
        '<!DOCTYPE a [<!ENTITY e "sky">]><a/>',
        '<!DOCTYPE a [<!ENTITY e "sky">]><a b="&e;"/>',
        '<!DOCTYPE a [<!ENTITY % e "">]><a/>',
        '<!DOCTYPE a [<!ENTITY e SYSTEM "{}">]><a>&e;</a>',
        '<!DOCTYPE a SYSTEM "{}"><a>&e;</a>',
    ],
)
def test_entities_are_refused(text, encode, tmp_path):
    (other := tmp_path / "other").write_text('<!ENTITY e "sky">')
    with pytest.raises(ValueError, match="entities are forbidden"):
        safe_xml.parse(encode(text.format(other.as_uri())))


def test_a_doctype_comments_and_a_stale_encoding_do_no_harm():
    head = '<?xml version="1.0" encoding="utf-16"?><!DOCTYPE a SYSTEM "missing.dtd">'
    root = safe_xml.parse(head + "<a><!-- note --><?skip?><b>é<!-- -->t&amp;<![CDATA[é]]></b></a>")
    assert [(child.tag, child.text) for child in root] == [("b", "ét&é")]


def test_a_sheet_with_entities_is_refused(tmp_path):
    openpyxl.Workbook().save(plain := tmp_path / "plain.xlsx")
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as new:
        new.writestr("xl/media/image1.png", b"\x89PNG")
        new.writestr("xl/empty", b"")
        for name in old.namelist():
            head = b'<!DOCTYPE a [<!ENTITY e "sky">]>' if name.endswith("sheet1.xml") else b""
            new.writestr(name, head + old.read(name))
    with pytest.raises(InputError, match="entities are forbidden"):
        workbook.sheets(tmp_path / "a.xlsx")
