//! Tables as spreadsheets and databases save them give the same jobs as a clean file.

use crate::support::*;

const CLEAN: &str = "id,name\n1,Zoë\n2,Bo\n";

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
}

#[test]
fn any_encoding_separator_or_line_end_gives_the_same_jobs() {
    let files = [
        utf16(&CLEAN.replace(',', "\t").replace('\n', "\r\n"), u16::to_le_bytes),
        utf16(&CLEAN.replace('\n', "\r"), u16::to_be_bytes),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace('\n', "\r\r\n").into(),
        format!("sep=;\n{}", CLEAN.replace(',', ";")).into(),
        CLEAN.replace(',', "|").into(),
        CLEAN.replace("name", "name,").into(),
    ];
    for file in files {
        let run = Sandbox::new().with("in", file).run("unlimited --csv in in -- echo {:json}");
        run.exits(0)
            .prints(&"{\"id\":\"1\",\"name\":\"Zoë\"}\n{\"id\":\"2\",\"name\":\"Bo\"}\n".repeat(2));
    }
}

#[test]
fn a_long_utf16_file_is_read_whole_and_a_damaged_one_is_an_error() {
    let text = format!("n\n{}", "😀é\n".repeat(60_000));
    let file = utf16(&text, u16::to_le_bytes);
    let sandbox = Sandbox::new().with("in", &file).with("cut", &file[..file.len() - 1]);
    sandbox.run("unlimited --csv in").exits(0).prints(&text);
    sandbox.run("unlimited --csv cut").exits(1).says("damaged");
}

#[test]
fn the_header_is_the_first_row_with_the_named_columns() {
    for title in ["Users\n", "Users, \"March\n\n", "Users,,\nname,as of May\n", "a,b\n"] {
        let sandbox = Sandbox::new().with("in", format!("{title}{CLEAN}"));
        let run = sandbox.run("unlimited --csv in -- echo {ID} {name}");
        run.exits(0).prints("1 Zoë\n2 Bo\n").says("the header is line");
    }
}

#[test]
fn a_header_that_the_command_makes_no_use_of_is_shown() {
    let sandbox = Sandbox::new().with("in", "ann;paris\nbob;rome\n");
    for (command, output) in [("echo {1}", "bob\n"), ("echo", "bob;rome\n")] {
        let run = sandbox.run(&format!("unlimited --csv in -- {command}")).exits(0).prints(output);
        run.says("line 1 of in is taken as the header").says("`ann;paris`").says("--delimiter ';'");
    }
    for job in ["-- echo {1} {paris}", "-- echo {:json}", "--stdin -- cat"] {
        assert_eq!(sandbox.run(&format!("unlimited --csv in {job}")).exits(0).stderr, "");
    }
}

#[test]
fn a_mistyped_column_is_named_though_a_title_comes_first() {
    let sandbox = Sandbox::new().with("in", format!("Users,\n{CLEAN}"));
    let run = sandbox.run("unlimited --csv in -- echo {id} {nmae}");
    run.exits(2).prints("").says("there is no column nmae");
}

#[test]
fn a_batch_is_not_poured_into_one_sql_row() {
    let sandbox = Sandbox::new().with("in", CLEAN);
    let run = sandbox.run("unlimited --csv in -n 2 -- echo 'VALUES ({id:sql}, {name:sql})'");
    run.exits(2).prints("").says("leave out --batch");
}

#[test]
fn a_missing_column_is_reported_though_the_input_stays_open() {
    let sandbox = Sandbox::new();
    let mut process = sandbox.spawn("unlimited --csv -- echo {mail}");
    let mut stdin = process.child.stdin.take().unwrap();
    std::io::Write::write_all(&mut stdin, CLEAN.as_bytes()).unwrap();
    process.finish().exits(2).prints("").says("there is no column mail");
}

#[test]
fn a_row_like_the_header_is_passed_by_a_stream_and_skipped_by_jobs() {
    let sandbox = Sandbox::new().with("in", "a,b\na,b\n1,2\n");
    sandbox.run("unlimited --csv in").exits(0).prints("a,b\na,b\n1,2\n");
    let run = sandbox.run("unlimited --csv in -- echo {a}");
    run.exits(0).prints("1\n").says("line 2 of in repeats the header");
}

#[test]
fn a_json_array_over_several_lines_is_refused_before_any_job() {
    for file in ["[\n{\"a\":1},\n{\"a\":2}\n]\n", "\u{feff}\n[{\"a\":1},\r\n{\"a\":2}]"] {
        let run = Sandbox::new().with("in", file).run("unlimited --jsonl in -- echo {a}");
        run.exits(1).prints("").says("jq -c '.[]'");
    }
    let sandbox = Sandbox::new().with("in", "[1]\n[2]\n");
    sandbox.run("unlimited --jsonl in -- echo {0}").exits(0).prints("1\n2\n");
}
