# In the order in which they load.
page_js = custom_target(
  'page.js',
  input: [
    'dom.js',
    'amounts.js',
    'unpack.js',
    'profile.js',
    'state.js',
    'selection.js',
    'boxes.js',
    'methods.js',
    'scene.js',
    'colours.js',
    'labels.js',
    'tooltip.js',
    'graph.js',
    'table.js',
    'heatmap.js',
    'header.js',
    'keys.js',
    'main.js',
  ],
  output: 'page.js',
  command: [find_program('../scripts/bundle'), '@INPUT@'],
  capture: true,
)
viewer_files = custom_target(
  'viewer_files.h',
  input: ['page.html', 'page.css', page_js, 'svg.js'],
  output: 'viewer_files.h',
  command: [find_program('../scripts/embed'), 'viewer', '@INPUT@'],
  capture: true,
)
viewer_include = include_directories('.')
