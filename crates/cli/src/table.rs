//! Lays out rows of text in columns.

/// The first row is the heading. Cells are escaped, since clients chose their text.
pub(crate) fn render(rows: &[Vec<String>]) -> String {
    let shown = |cell: &String| {
        if cell.is_empty() {
            "-".into()
        } else {
            cell.escape_debug().to_string()
        }
    };
    let rows: Vec<Vec<String>> = rows
        .iter()
        .map(|row| row.iter().map(shown).collect())
        .collect();
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let padded: String = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}

/// A resource as kubectl spells it, from an object's `resource`, `group` and `subresource`.
pub(crate) fn resource_of(row: &pintle_value::Value) -> String {
    let parts = [("", "resource"), (".", "group"), ("/", "subresource")];
    parts
        .iter()
        .filter(|(_, field)| !row[*field].is_zero())
        .flat_map(|(mark, field)| [*mark, row[*field].text()])
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn columns_line_up_and_text_stays_text() {
        let rows = [["USER", "N"], ["a\n\u{1b}", "1"], ["", "22"]]
            .map(|row| row.map(String::from).to_vec());
        assert_eq!(
            super::render(&rows),
            "USER       N\na\\n\\u{1b}  1\n-          22\n"
        );
    }
}
