# Each list is in the order in which its files load.
shared_js = files(
  'dom.js',
  'amounts.js',
  'labels.js',
  'palette.js',
  'unpack.js',
  'stacks.js',
  'selection.js',
  'boxes.js',
  'layout.js',
  'search.js',
  'matches.js',
)
scripts = {
  'page.js': files(
    'profile.js',
    'mine.js',
    'state.js',
    'choice.js',
    'methods.js',
    'charges.js',
    'scene.js',
    'colours.js',
    'tooltip.js',
    'graph.js',
    'columns.js',
    'details.js',
    'table.js',
    'sections.js',
    'heap.js',
    'requests.js',
    'summary.js',
    'metrics.js',
    'heatrows.js',
    'heatmap.js',
    'header.js',
    'keys.js',
    'main.js',
  ),
  'picture.js': files('svg.js'),
}
bundles = []
foreach name, own : scripts
  bundles += custom_target(
    name,
    input: shared_js + own,
    output: name,
    command: [find_program('../scripts/bundle'), '@INPUT@'],
    capture: true,
  )
endforeach
viewer_files = custom_target(
  'viewer_files.h',
  input: ['page.html', 'page.css', bundles],
  output: 'viewer_files.h',
  command: [find_program('../scripts/embed'), 'viewer', '@INPUT@'],
  capture: true,
)
viewer_include = include_directories('.')
