"""Tables of samples and of spikes are read right, or refused with what settles the doubt."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import srm
from srm_cli.file_options import SampleOptions, SpikeOptions
from srm_cli.sample_tables import read_sample_table
from srm_cli.spike_tables import read_spikes

X = [[0.5, 0.25, 1.0], [0.0, 0.75, 0.125]]
SPIKES = [(0, 1.0), (1, 2.5)]
HEADER = "population,neuron,time\n"
LONG = "5,5,5\n" * 60  # more than the lines that the layout is taken from


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text):
    Path("t.csv").write_bytes(text.encode())
    return Path("t.csv")


def samples(text, size=3, **options):
    return read_sample_table(write(text), size, SampleOptions(**options)).tolist()


def spikes(text, inputs=("in",), **options):
    network = srm.Network({name: srm.Input(4) for name in inputs} | {"out": srm.Neurons(2, 1)})
    trains = read_spikes(write(text), network, SpikeOptions(**options)).values()
    return [list(zip(own.neurons.tolist(), own.times.tolist(), strict=True)) for own in trains]


@pytest.mark.parametrize(
    "text",
    [
        "0.5,0.25,1\n0,0.75,0.125",
        "0.5,0.25,1\r0,0.75,0.125\r",
        "\ufeffa,b,c\r\n0.5,0.25,1\r\n\r\n0,0.75,0.125\r\n\r\n",
        "\na;b;c\n0,5;0,25;1\n0;0,75;0,125\n",
        "a,2theta,(c)\n0.5,0.25,1\n0,0.75,0.125\n",
        "# made by savetxt\n5e-01 0.25  1\n0 0.75 0.125\n",
        "  0.5 0.25 1 \n  \n  0 0.75 0.125\n",
        "sep=;\na;a;b\n0.5;0.25;1\n0;0.75;0.125\n",
        "0.5, 0.25, 1,\n0, 0.75, 0.125,\n",
        'a,b,c\n"0,5","0,25",1\n0,"0,75","0,125"\n',
        "x,y,z\n0.5,0.25,1\n0,0.75,0.125\n",
    ],
)
def test_tables_as_people_save_them(text, capsys):
    assert samples(text) == X
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        ('"a","Label","b","c"\n"0.5","1","0.25","1"\n"0","0","0.75","0.125"\n', "2 ('Label')"),
        ("cat,0.5,0.25,1\ndog,0,0.75,0.125\n", "column 1 of"),
        (",a,b,c\n0,0.5,0.25,1\n1,0,0.75,0.125\n", "column 1 of"),
        (",0,1,2\n0,0.5,0.25,1\n1,0,0.75,0.125\n", "column 1 of"),
        (",0,1,2,label\n0,0.5,0.25,1,4\n1,0,0.75,0.125,2\n", "columns 1, 5 ('label')"),
        ("# a,b,c,y\n0.5,0.25,1,4\n0,0.75,0.125,2\n", "4 ('y')"),
        ("file,a,b,c,class\np.png,0.5,0.25,1,4\nq.png,0,0.75,0.125,\n", "1 ('file'), 5"),
        ("0.5,0.25,1\n,,\n0,0.75,0.125\n", "from line 2"),
        ("0.5,0.25,1\n0,0.75,0.125\n,,\n", "from line 3"),
        (",,\n0.5,0.25,1\n0,0.75,0.125\n", "line 1 of"),
        ("a,b,c\n,,\n0.5,0.25,1\n0,0.75,0.125\n", "from line 2"),
        ("# log\nerror\n0.5,0.25,1\n0,0.75,0.125\n", "line 2 of t.csv, above the table: 'error'"),
        ("failed,failed,failed\n0.5,0.25,1\n0,0.75,0.125\n", "every column 'failed'"),
        ("My samples;;\n\na;b;c\n0,5;0,25;1\n0;0,75;0,125\n", "'My samples;;'"),
        ("My samples\n  0.5 0.25 1 \n  0 0.75 0.125\n", "'My samples'"),
        ("Run 7\n0.5\t0.25\t1\n0\t0.75\t0.125\n", "'Run 7'"),
        ('The "big run\nDate,2024-01-05\na,b,c\n0.5,0.25,1\n0,0.75,0.125\n', "line 2 of"),
        ("0.5,0.25,1,cat\n0,0.75,0.125,dog\n", "column 4 of"),
        ("file,y,a,b,c\np.png,4,0.5,0.25,1\nq.png,2,0,0.75,0.125\n", "2 ('y')"),
    ],
)
def test_what_is_left_out_is_named(text, left_out, capsys):
    assert samples(text) == X
    assert left_out in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("0,1,2\n5,46,93\n", {"header": True}, [[5, 46, 93]]),
        ("0,1,2\n0.5,0.25,1.0\n", {"header": False}, [[0, 1, 2], X[0]]),
        ("40,41,42\n0.5,0.25,1.0\n", {"header": True}, X[:1]),
        ("0,1,2,kind\n9,200,7,cat\n", {"header": True}, [[9, 200, 7]]),
        ("400,500,600,label\n5,6,7,cat\n", {"header": True}, [[5, 6, 7]]),
        ("400.5,500.5,Class\n.5,.6,cat\n", {"header": True}, [[0.5, 0.6]]),
        ("400,500,species\n.5,.6,cat\n", {"header": True}, [[0.5, 0.6]]),
        ("0,2,3\n0.5,0.25,1.0\n", {"header": True}, X[:1]),
        ("0,2,3,5\n.5,.6,.7,.8\n", {"header": True}, [[0.5, 0.6, 0.7, 0.8]]),
        (",3,1,2\n0,0.5,0.25,1.0\n", {"header": True}, X[:1]),
        ("3,1,2\n0.5,0.25,1\n", {"header": True}, X[:1]),
        ("3,1,2\n0.5,0.25,1.0\n", {"header": False}, [[3, 1, 2], X[0]]),
        ("id,width,y,height\n1,2,3,4\n", {"label_column": ["id"]}, [[2, 3, 4]]),
        ("x1,y,x2,outcome\n1,2,3,4\n", {"label_column": ["last"]}, [[1, 2, 3]]),
        ("0\n0.5\n", {"header": True}, [[0.5]]),
        ("a,2020,2022\n1,2,3\n", {"header": True}, [[1, 2, 3]]),
        ("Run,7,B\n1,2,3\n", {"skip_lines": 1}, [[1, 2, 3]]),
        ("age,bmi,outcome\n50,33.6,1\n", {"label_column": ["last"]}, [[50, 33.6]]),
        ("3,70.5,199.9\n", {"label_column": ["3"]}, [[3, 70.5]]),
        ("x,y,kind\n0.1,0.2,2\n", {"label_column": ["Kind"]}, [[0.1, 0.2]]),
        ("id,a,b\n7,0.1,2\n", {"label_column": ["id", "b"]}, [[0.1]]),
        ("a,target\n1,2\n", {"label_column": ["none"]}, [[1, 2]]),
        ("1,234\t5\n", {"decimal": "point"}, [[1234, 5]]),
        ("1,234\t5\n", {"decimal": "comma"}, [[1.234, 5]]),
        ('"1,234.5",5\n', {"decimal": "point"}, [[1234.5, 5]]),
        ("1.234;5\n", {"decimal": "point"}, [[1.234, 5]]),
        ("1.234;0,5\n1.234,5;2\n", {"decimal": "comma"}, [[1234, 0.5], [1234.5, 2]]),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(text, options, expected):
    with pytest.raises(srm.InputError, match="--" + next(iter(options)).replace("_", "-")):
        samples(text, len(expected[0]))
    assert samples(text, len(expected[0]), **options) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("0.5,0.5\n", "2 columns, but a sample has 3"),
        ("0.5,,1\n0,0,0\n", "line 1: column 2 is empty"),
        ("0.5,oops,1\n0,0,0\n", "line 1 .*'oops'"),
        ("a,b,c\nNA,NA,0.1\n1,2,3\n", "line 2: .*'NA'"),
        ("a,b,c\nfoo,bar,baz\n1,2,3\n", "line 2: .*'foo'"),
        ("a,b,c\n1,2,3\n\nNaN,NaN,NaN\n", "line 4: .*'NaN'"),
        ("NA,NA,NA\n1,2,3\n", "line 1: .*'NA'"),
        ("n/a,n/a,n/a,cat\n1,2,3,dog\n", "line 1: .*'n/a'"),
        ("#N/A,1,2\n1,2,3\n", "line 1: .*'#N/A'"),
        ("5%,6%,7%\n1,2,3\n", "line 1 .*'5%'"),
        ("<0.1,<0.1,<0.1\n1,2,3\n", "line 1 .*'<0.1'"),
        ("ND,ND,<0.1\n1,2,3\n", "line 1 .*'ND'"),
        ("'1.5','2','3'\n1,2,3\n", "line 1 .*'1.5'"),
        ("5kg,6kg,7kg,cat\n1,2,3,dog\n", "line 1 .*'5kg'"),
        ("***,***,***\n1,2,3\n", "line 1 could be a header"),
        ("0,0,0\n0,0,0,0,0\n0,0,0\n", "line 2 has 5 cells"),
        ("7\n1,2,3\n4,5,6\n", "line 2 has 3 cells"),
        ("1,2,3\n4\n", "line 2 has 1 cells"),
        ("a,b,c,label\n1,2,3,0\n1,2,0\n", "line 3 has 3 cells"),
        ("a,b\n1,2,3\n", "line 2 has 3 cells"),
        (LONG + "1,2,3,4\n", "line 61 has 4 cells"),
        (LONG + "1,2,3,4,5\n", "line 61 has 5 cells"),
        ('a,b,c,label\n1,2,3,"cat\n4,5,6,dog"\n', "line 2 leaves a quote open"),
        ("1\0,\0", "UTF-8"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(text, message):
    with pytest.raises(srm.InputError, match=message):
        samples(text)


@pytest.mark.parametrize(
    "cell",
    ["001.png", "./1.JPG", "2020-01-01", "1/2/2020 9:30", "9:30", "1st", "7_cat", "5f3a9c01"],
)
@pytest.mark.parametrize("header", ["", "about,a,b,c\n"])
def test_text_may_start_with_a_digit(header, cell):
    assert samples(f"{header}{cell},0.5,0.25,1\n{cell},0,0.75,0.125\n") == X


@pytest.mark.parametrize(
    "cell", ["5kg", "1.5 m/s", "5%", "<0.1", "'2'", "$3", "−1", "1.O5", "1e-", "1/2", "1_000"]
)
def test_a_column_of_damaged_numbers_is_no_label(cell):
    with pytest.raises(srm.InputError, match="4 columns, but a sample has 3"):
        samples(f"id,a,b,c\n7,0.5,0.25,{cell}\n")


@pytest.mark.parametrize(
    "rows", [[[0, 0, 0], [0.5, 0.6, 0.7]], [[3, 1, 2], [-4, -5, -6]], [[3, 1, 2], [4, 5, 6.5]]]
)
def test_a_first_row_of_integers_may_be_data(rows):
    assert samples("\n".join(",".join(map(str, row)) for row in rows)) == rows


def test_one_column():
    assert samples("1\n\ninf\n", 1) == [[1], [np.inf]]
    assert samples("x,y\n1,2\n", 1) == [[1]]
    assert samples("x\n0,5\n", 1, decimal="comma") == [[0.5]]
    with pytest.raises(srm.InputError, match="line 3: column 1"):
        samples(pd.DataFrame({"a": [1, np.nan, 2]}).to_csv(index=False), 1)


@pytest.mark.parametrize("style", [{}, {"index": False}, {"sep": ";", "decimal": ","}])
def test_every_digit_of_a_pandas_table_is_read(style):
    x = np.random.default_rng(0).lognormal(0, 9, (200, 5))
    assert samples(pd.DataFrame(x).to_csv(**style), 5) == x.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "neuron,time\n1,2.5\n0,1.0\n",
        "2.5,1\n1.0,0\n",
        "# my spikes\n2.5 1\n1.0 0\n",
        "# simulated time (s): 10\n2.5,1\n1,0\n",
        "# time neuron\n2.5,1\n1,0\n",
        "# time (ms) neuron\n2.5 1\n1 0\n",
        "# NEST version: 3.10.0\nsender\ttime_ms\n0\t1.000\n1\t2.500\n",
        "\ufeffSpikes\r\n\r\nTime (ms);Neuron\r\n1;0\r\n\r\n2,5;1\r\n",
        HEADER + "in,0,1\nout,0,9.5\nin,1,2.5\n",
        "in,0,1.0\nout,0,9.5\nin,1,2.5\n",
        "id,neuron,time,note\n7,0,1,\n8,1,2.5,late\n",
        ",0,1\n0,0,1.0\n1,1,2.5\n",
    ],
)
def test_tables_of_spikes(text):
    assert spikes(text) == [SPIKES]


@pytest.mark.parametrize(
    "text", [HEADER, "# NEST\nsender\ttime_ms\n", "# time,neuron\n", "Spikes\nneuron;time"]
)
def test_a_header_with_no_spikes(text):
    assert spikes(text, ("a", "b")) == [[], []]


@pytest.mark.parametrize("names", [("NA", "nan"), ("01", "1"), ("#a", "=b"), ("True", "a,b")])
def test_oddly_named_populations_are_read_back(names):
    network = srm.Network({name: srm.Input(4) for name in names})
    inputs = {name: srm.Spikes([0.1 + 0.2], [k]) for k, name in enumerate(names)}
    srm.simulate(network, inputs=inputs, duration=1).to_csv("run.csv")
    assert spikes(Path("run.csv").read_text(), names) == [[(0, 0.1 + 0.2)], [(1, 0.1 + 0.2)]]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("neuron,time (s)\n0,0.001\n1,0.0025\n", {"time_unit": "ms"}),
        ("neuron,time_us\n0,1000\n1,2500\n", {"time_unit": "ms"}),
        ("# spike times in seconds\n0,1.0\n1,2.5\n", {"time_unit": "s"}),
        ("neuron id time (s)\n0 1.0\n1 2.5\n", {"time_unit": "s"}),
        ("neuron,volts\n0,1\n1,2.5\n", {"time_column": "volts"}),
        ("neuron,t,time\n0,5,1\n1,6,2.5\n", {"time_column": "last"}),
        ("0,1.0,7\n1,2.5,8\n", {"neuron_column": "1", "time_column": "2"}),
        ("0,1\n1,2.5\n", {"header": False}),
        (HEADER + "in,0,1\nIn,0,2\nin,1,2.5\n", {"skip_population": ["In"]}),
    ],
)
def test_a_doubt_about_spikes_names_its_option(text, options):
    with pytest.raises(srm.InputError, match="--" + next(iter(options)).replace("_", "-")):
        spikes(text)
    assert spikes(text, **options) == [SPIKES]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "in,0,n/a\nin,1,2.5\n", "line 2: .*'n/a'"),
        (HEADER + "in,0,1\n,1,2.5\n", "line 3: .* is empty"),
        (HEADER + "in,0.5,1\n", "line 2: .*'0.5'"),
        (HEADER + "in,4,1\n", "line 2: .*0 to 3"),
        (HEADER + "out,0,1\n", "none of"),
        ("1,0\n2,1\n", "name them time and neuron"),
    ],
)
def test_bad_spikes_are_refused(text, message):
    with pytest.raises(srm.InputError, match=message):
        spikes(text)


def test_options_reach_the_reader(command):
    relay = srm.Projection("in", "out", np.eye(2), 1.0, srm.Step())
    srm.save(srm.Network({"in": srm.Input(2), "out": srm.Neurons(2, 1)}, [relay]), "net.srm")
    write("0,1\n1,2\n")
    line = "simulate net.srm --duration 9 --input t.csv --record out -o out.csv"
    assert command(f"{line} --no-header --neuron-column 1 --time-column 2")[0] == 0
    assert Path("out.csv").read_text().split()[1:] == ["out,0,2.0", "out,1,3.0"]
    write("0,1,2\n5,6,7\n")
    printed = command("run net.srm t.csv --header --label-column first --json")[1]
    assert json.loads(printed) == {"outputs": {"out": [[7, 8]]}}
    write("a,b\n")
    assert json.loads(command("run net.srm t.csv --json -o y.csv")[1]) == {"outputs": {"out": []}}
