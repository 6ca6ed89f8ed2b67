/*
 * route.h: name a request's route, without the values in its path.
 *
 * ASP.NET Core's events do not have a route's template, but they have the path and the values that
 * routing took from it.
 */
#pragma once

/** "GET /orders/{id}", from "GET", "/orders/42" and "[id, 42]". The caller frees it. */
char *route_of_endpoint(const char *method, const char *path, const char *values);

/** For a request that no endpoint took: "GET /css/..." at most. The caller frees it. */
char *route_of_path(const char *method, const char *path);

/** The same, if nothing else took it either. @route is from route_of_path(). */
char *route_of_unknown(const char *route);
