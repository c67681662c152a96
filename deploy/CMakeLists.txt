# What `cmake --install` installs, apart from the library. Nothing goes to /etc, so a second
# install cannot overwrite anyone's settings.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME server)
set(data "${CMAKE_INSTALL_DATADIR}/inferry")

install(TARGETS inferryd inferry)
install(TARGETS inferry-worker DESTINATION "${CMAKE_INSTALL_LIBEXECDIR}/inferry")

install(FILES systemd/inferry.service systemd/inferry-nvidia.service DESTINATION lib/systemd/system)
install(FILES systemd/inferry.sysusers DESTINATION lib/sysusers.d RENAME inferry.conf)
install(FILES systemd/inferry.textproto systemd/inferry.default
  demo/shapes.labels.txt demo/shapes.photo.textproto demo/shapes.png demo/shapes.tflite
  DESTINATION "${data}")
install(DIRECTORY examples fleet monitoring DESTINATION "${data}" PATTERN __pycache__ EXCLUDE)

install(FILES man/inferry.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES man/inferry.textproto.5 DESTINATION "${CMAKE_INSTALL_MANDIR}/man5")
install(FILES man/inferryd.8 DESTINATION "${CMAKE_INSTALL_MANDIR}/man8")
install(FILES ../README.md DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(DIRECTORY ../config ../docs DESTINATION "${CMAKE_INSTALL_DOCDIR}")
