share = get_option('datadir')

install_data(
  'completions/sideflame.bash',
  rename: 'sideflame',
  install_dir: share / 'bash-completion/completions',
)
install_data('completions/_sideflame', install_dir: share / 'zsh/site-functions')
install_data('completions/sideflame.fish', install_dir: share / 'fish/vendor_completions.d')
install_data('../LICENSE', install_dir: share / 'doc/sideflame')
install_subdir('../docs', strip_directory: true, install_dir: share / 'doc/sideflame')
install_data('../deploy/kubectl-sideflame', install_dir: get_option('bindir'))

# The program describes itself. Packages for another processor take the pages of the native build.
if find_program('scdoc', required: false).found() and not meson.is_cross_build()
  meson.add_install_script('../scripts/manuals', program.full_path(), get_option('mandir'))
endif
