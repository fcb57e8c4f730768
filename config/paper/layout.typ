#let paper(
  title: [], byline: (), abstract-heading: [], abstract: [],
  references-heading: [], references: (), language: "en", fonts: (), body,
) = {
  set document(title: title, date: none)
  set page(paper: "a4", margin: (x: 2.7cm, y: 2.6cm), numbering: "1")
  set text(font: ("Libertinus Serif", ..fonts), size: if language == "ja" { 10pt } else { 11pt }, lang: language)
  set par(justify: true, leading: if language == "ja" { 0.8em } else { 0.6em })
  set heading(numbering: "1.1")
  show heading: set block(above: 1.5em, below: 0.9em)
  show raw: set text(font: ("DejaVu Sans Mono", ..fonts))
  show raw.where(block: true): it => block(
    width: 100%, fill: luma(246), inset: 7pt, radius: 2pt, text(size: 7.8pt, { set par(justify: false); it }),
  )
  show figure: set block(above: 1.4em, below: 1.4em)
  show figure.caption: set text(size: 0.9em)
  show figure.where(kind: table): set figure.caption(position: top)

  align(center, {
    set par(justify: false)
    block(below: 1.2em, text(size: 1.6em, weight: "bold", hyphenate: false, title))
    byline.join(linebreak())
  })
  pad(x: 1.2cm, y: 1em, {
    align(center, strong(abstract-heading))
    set text(size: 0.93em)
    abstract
  })
  body
  if references.len() > 0 {
    heading(numbering: none, references-heading)
    set text(size: 0.9em)
    enum(numbering: "[1]", ..references.map(text))
  }
}

#let picture(file, caption) = figure(image(file, width: 13.7cm), caption: caption)

#let results(rows, caption) = figure(caption: caption, kind: table, {
  set text(size: 0.9em)
  set par(justify: false)
  table(
    columns: rows.first().len(),
    align: (column, _) => if column == 0 { left } else { right },
    stroke: none,
    inset: (x: 6pt, y: 3.5pt),
    table.hline(stroke: 0.8pt),
    table.header(..rows.first()),
    table.hline(stroke: 0.4pt),
    ..rows.slice(1).flatten(),
    table.hline(stroke: 0.8pt),
  )
})

#let removed(lines) = pad(x: 1.5em, text(size: 0.9em, fill: luma(90), lines.map(par).join()))
